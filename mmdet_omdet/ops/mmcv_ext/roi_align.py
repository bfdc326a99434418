"""RoIAlign with average pooling."""

import torch
import torchvision
from torch import Tensor

from mmdet_omdet.ops.mmcv_ext.absent import needs_compiled_mmcv
from mmdet_omdet.ops.mmcv_ext.widening import widen

_AVERAGE = 1


def roi_align_forward(
    maps: Tensor,
    rois: Tensor,
    output: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    *,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    if pool_mode != _AVERAGE:
        raise needs_compiled_mmcv("roi_align_forward with pool_mode='max'")
    maps = widen(maps)
    size = (aligned_height, aligned_width)
    output.copy_(
        torchvision.ops.roi_align(
            maps, rois.to(maps.dtype), size, spatial_scale, sampling_ratio, aligned
        )
    )


def roi_align_backward(
    grad_output: Tensor,
    rois: Tensor,
    argmax_y: Tensor,
    argmax_x: Tensor,
    grad_maps: Tensor,
    *,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> None:
    grad_output = widen(grad_output)
    grad_maps.copy_(
        torch.ops.torchvision._roi_align_backward(
            grad_output,
            rois.to(grad_output.dtype),
            spatial_scale,
            aligned_height,
            aligned_width,
            *grad_maps.shape,
            sampling_ratio,
            aligned,
        )
    )
