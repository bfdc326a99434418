"""Convolution, bias, residual sum and ReLU as one step, on channels-last maps."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdet_omdet.ops.fast import winograd
from mmdet_omdet.ops.fast.folded_norm import folded

# These are the kernels that torch's compilers emit. Under torch 2.1 oneDNN's have hung.
HAS_FUSED_KERNELS = torch.__version__ >= '2.6'


@dataclass(frozen=True)
class Geometry:
    """How a kernel moves over its input."""

    stride: tuple[int, ...] = (1, 1)
    padding: tuple[int, ...] = (0, 0)
    dilation: tuple[int, ...] = (1, 1)
    groups: int = 1

    def suits_winograd(self, maps: Tensor, weight: Tensor) -> bool:
        is_plain = self == Geometry(padding=(1, 1))
        return HAS_FUSED_KERNELS and is_plain and winograd.is_quicker(maps, weight)


class FusedConv:
    """``relu(conv(maps) + residual)``, on the device and in the type of ``weight``.

    It gives no gradients; ``DifferentiableFusedConv`` does.
    """

    def __init__(self, weight: Tensor, bias: Tensor, geometry: Geometry, relu: bool) -> None:
        # Not packed ahead: the packing depends on the image size, and a wrong one is 4x slower.
        self.weight = weight.contiguous(memory_format=torch.channels_last)
        self.bias, self.geometry, self.relu = bias, geometry, relu
        self.is_fused = onednn_fuses(weight) or relu and _cudnn_fuses(weight)

    def __call__(
        self, maps: Tensor, residual: Tensor | None = None, overwrite: bool = True
    ) -> Tensor:
        """The result may ``overwrite`` the residual: fresh memory costs more than a 1x1 kernel."""
        if self.geometry.suits_winograd(maps, self.weight):
            return winograd.convolve(maps, self.weight, self.bias, residual, self.relu)
        if self.is_fused and maps.is_cpu:
            return self._onednn(maps, residual, overwrite)
        shape = self.geometry
        geometry = (shape.stride, shape.padding, shape.dilation, shape.groups)
        if self.is_fused and residual is None:
            return torch.cudnn_convolution_relu(maps, self.weight, self.bias, *geometry)
        if self.is_fused and residual is not None:
            return torch.cudnn_convolution_add_relu(
                maps, self.weight, residual, 1, self.bias, *geometry
            )
        maps = F.conv2d(maps, self.weight, self.bias, *geometry)
        if residual is not None:
            maps += residual
        return maps.relu_() if self.relu else maps

    def _onednn(self, maps: Tensor, residual: Tensor | None, overwrite: bool) -> Tensor:
        shape, kernels = self.geometry, torch.ops.mkldnn
        conv = (self.weight, self.bias, shape.padding, shape.stride, shape.dilation, shape.groups)
        if residual is None:
            return kernels._convolution_pointwise(
                maps, *conv, 'relu' if self.relu else 'none', [], ''
            )
        after: tuple = ('add', None, 'relu' if self.relu else None, [], '')
        if overwrite:
            return kernels._convolution_pointwise_.binary(residual, maps, *conv, *after)
        return kernels._convolution_pointwise.binary(maps, residual, *conv, *after)


class DifferentiableFusedConv(torch.autograd.Function):
    """``FusedConv`` with gradients, for which it keeps only its input and its result."""

    @staticmethod
    def forward(
        ctx: Any,
        maps: Tensor,
        weight: Tensor,
        bias: Tensor,
        residual: Tensor | None,
        geometry: Geometry,
        relu: bool,
    ) -> Tensor:
        conv = FusedConv(weight, bias, geometry, relu)
        conv.is_fused &= maps.is_cpu  # In a CUDA graph, cuDNN's fused kernels showed no gain.
        result = conv(maps, residual, overwrite=False)
        ctx.geometry = geometry
        ctx.save_for_backward(maps, weight, result if relu else None)
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (maps, weight, result), shape = ctx.saved_tensors, ctx.geometry
        if result is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, result, 0)
        geometry = (shape.stride, shape.padding, shape.dilation, False, (0, 0), shape.groups)
        # Gradients are on here only if second derivatives are wanted.
        if shape.suits_winograd(maps, weight) and not torch.is_grad_enabled():
            gradients = winograd.gradients(gradient, maps, weight, ctx.needs_input_grad)
        else:
            gradients = torch.ops.aten.convolution_backward(
                gradient, maps, weight, [len(weight)], *geometry, ctx.needs_input_grad[:3]
            )
        return *gradients, gradient if ctx.needs_input_grad[3] else None, None, None


def use_winograd(network: nn.Module) -> None:
    """Let each plain 3x3 convolution take the quicker way, for the maps that suit it."""
    for conv in network.modules() if HAS_FUSED_KERNELS else ():
        if type(conv) is nn.Conv2d and conv.kernel_size == (3, 3) and conv.padding_mode == 'zeros':
            conv.forward = partial(_convolve, conv)  # type: ignore[method-assign]


def is_traced() -> bool:
    """Exporters and compilers must see torch's own operations."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


def _convolve(conv: Any, maps: Tensor) -> Tensor:
    geometry = Geometry(conv.stride, conv.padding, conv.dilation, conv.groups)
    if (
        is_traced()
        or torch.is_autocast_enabled('cpu')
        or not geometry.suits_winograd(maps, conv.weight)
    ):
        return nn.Conv2d.forward(conv, maps)
    return DifferentiableFusedConv.apply(maps, *folded(conv), None, geometry, False)


def onednn_fuses(weight: Tensor) -> bool:
    if not (HAS_FUSED_KERNELS and weight.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    if weight.dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return weight.dtype == torch.float32


def _cudnn_fuses(weight: Tensor) -> bool:
    """Only wide kernels, as in the blocks of a ResNet, which are what it was measured on."""
    has_cudnn = weight.is_cuda and torch.backends.cudnn.enabled and torch.version.hip is None
    return HAS_FUSED_KERNELS and has_cudnn and weight.shape[1] % 64 == 0
