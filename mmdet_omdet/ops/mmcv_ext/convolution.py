"""Deformable convolution, plain and modulated. torchvision lays out offsets as mmcv does."""

import torch
import torchvision  # noqa: F401  (registers torch.ops.torchvision)
from torch import Tensor

from mmdet_omdet.ops.mmcv_ext.widening import widen

# mmcv's two names for each setting, in the order of torchvision's kernels.
_PLAIN = ('dH', 'dW', 'padH', 'padW', 'dilationH', 'dilationW', 'group', 'deformable_group')
_MODULATED = (
    *('stride_h', 'stride_w', 'pad_h', 'pad_w', 'dilation_h', 'dilation_w'),
    *('group', 'deformable_group'),
)


def deform_conv_forward(
    maps: Tensor, weight: Tensor, offset: Tensor, output: Tensor, *buffers: Tensor, **settings: int
) -> None:
    arguments = _arguments(maps, weight, offset, None, None, settings)
    output.copy_(torch.ops.torchvision.deform_conv2d(*arguments))


def deform_conv_backward_input(
    maps: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_maps: Tensor,
    grad_offset: Tensor,
    weight: Tensor,
    buffer: Tensor,
    **settings: int,
) -> None:
    grads = _gradients(grad_output, _arguments(maps, weight, offset, None, None, settings))
    grad_maps.copy_(grads[0])
    grad_offset.copy_(grads[2])


def deform_conv_backward_parameters(
    maps: Tensor,
    offset: Tensor,
    grad_output: Tensor,
    grad_weight: Tensor,
    *buffers: Tensor,
    scale: int,
    **settings: int,
) -> None:
    # The output is linear in the weight, so its gradient needs only the weight's shape.
    arguments = _arguments(maps, torch.zeros_like(grad_weight), offset, None, None, settings)
    grad_weight.add_(_gradients(grad_output, arguments)[1], alpha=scale)


def modulated_deform_conv_forward(
    maps: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Tensor,
    offset: Tensor,
    mask: Tensor,
    output: Tensor,
    columns: Tensor,
    *,
    with_bias: bool,
    **settings: int,
) -> None:
    arguments = _arguments(maps, weight, offset, mask, bias if with_bias else None, settings)
    output.copy_(torch.ops.torchvision.deform_conv2d(*arguments))


def modulated_deform_conv_backward(
    maps: Tensor,
    weight: Tensor,
    bias: Tensor,
    ones: Tensor,
    offset: Tensor,
    mask: Tensor,
    columns: Tensor,
    grad_maps: Tensor,
    grad_weight: Tensor,
    grad_bias: Tensor,
    grad_offset: Tensor,
    grad_mask: Tensor,
    grad_output: Tensor,
    *,
    with_bias: bool,
    **settings: int,
) -> None:
    grads = _gradients(grad_output, _arguments(maps, weight, offset, mask, None, settings))
    for grad, result in zip((grad_maps, grad_weight, grad_offset, grad_mask), grads, strict=False):
        grad.copy_(result)
    if with_bias:
        grad_bias.copy_(grads[4])


def _arguments(
    maps: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
    settings: dict[str, int],
) -> tuple[Tensor | int, ...]:
    tensors = (
        maps,
        weight,
        offset,
        maps.new_zeros(len(maps), 1) if mask is None else mask,
        maps.new_zeros(len(weight)) if bias is None else bias,
    )
    names = _PLAIN if mask is None else _MODULATED
    return (*map(widen, tensors), *(settings[name] for name in names), mask is not None)


def _gradients(grad_output: Tensor, arguments: tuple[Tensor | int, ...]) -> tuple[Tensor, ...]:
    """The gradients of maps, weight, offset, mask and bias."""
    return torch.ops.torchvision._deform_conv2d_backward(widen(grad_output), *arguments)
