"""The functions of ``mmcv._ext`` that mmdet's common models call, on torch and torchvision.

Names and arguments are those of mmcv's C++ bindings, which write into tensors that they are given.
"""

from mmdet_omdet.ops.mmcv_ext.absent import absent_op as absent_op
from mmdet_omdet.ops.mmcv_ext.attention import ms_deform_attn_backward, ms_deform_attn_forward
from mmdet_omdet.ops.mmcv_ext.convolution import (
    deform_conv_backward_input,
    deform_conv_backward_parameters,
    deform_conv_forward,
    modulated_deform_conv_backward,
    modulated_deform_conv_forward,
)
from mmdet_omdet.ops.mmcv_ext.focal_loss import (
    sigmoid_focal_loss_backward,
    sigmoid_focal_loss_forward,
    softmax_focal_loss_backward,
    softmax_focal_loss_forward,
)
from mmdet_omdet.ops.mmcv_ext.roi_align import roi_align_backward, roi_align_forward
from mmdet_omdet.ops.mmcv_ext.suppression import nms

__all__ = [
    'deform_conv_backward_input',
    'deform_conv_backward_parameters',
    'deform_conv_forward',
    'modulated_deform_conv_backward',
    'modulated_deform_conv_forward',
    'ms_deform_attn_backward',
    'ms_deform_attn_forward',
    'nms',
    'roi_align_backward',
    'roi_align_forward',
    'sigmoid_focal_loss_backward',
    'sigmoid_focal_loss_forward',
    'softmax_focal_loss_backward',
    'softmax_focal_loss_forward',
]
