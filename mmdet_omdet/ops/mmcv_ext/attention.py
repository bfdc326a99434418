"""Multi-scale deformable attention.

mmcv calls these only for GPU tensors. For the CPU it has a PyTorch version, which runs anywhere.
"""

import torch
from torch import Tensor

from mmdet_omdet.ops.mmcv_ext.widening import widen


def ms_deform_attn_forward(
    value: Tensor,
    shapes: Tensor,
    level_starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    *,
    im2col_step: int,
) -> Tensor:
    # mmcv.ops is half imported while this module loads.
    from mmcv.ops.multi_scale_deform_attn import multi_scale_deformable_attn_pytorch as attend

    # One copy of the shapes to the host, instead of a wait for the device at each use.
    return attend(widen(value), shapes.tolist(), widen(locations), widen(weights)).to(value.dtype)


def ms_deform_attn_backward(
    value: Tensor,
    shapes: Tensor,
    level_starts: Tensor,
    locations: Tensor,
    weights: Tensor,
    grad_output: Tensor,
    *grads: Tensor,
    im2col_step: int,
) -> None:
    value, locations, weights = (t.detach().requires_grad_() for t in (value, locations, weights))
    with torch.enable_grad():
        output = ms_deform_attn_forward(
            value, shapes, level_starts, locations, weights, im2col_step=im2col_step
        )
    results = torch.autograd.grad(output, (value, locations, weights), grad_output)
    for grad, result in zip(grads, results, strict=True):
        grad.copy_(result)
