"""Let 3x3 convolutions take Winograd's way where it is quicker, with the same gradients."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_input, conv2d_weight

from mmdet_omdet.ops.fast import winograd
from mmdet_omdet.ops.fast.self_check import agrees
from mmdet_omdet.ops.precision import cpu_has_bfloat16

# On smaller work, the transforms cost more than the products that they save.
FEWEST_CELLS, FEWEST_VALUES = 384, 2**17


def use_winograd(network: nn.Module) -> None:
    """Each wide layer then chooses its way by the maps that it is given."""
    if not (fewest := fewest_channels()):
        return
    for conv in network.modules():
        if type(conv) is not nn.Conv2d or min(conv.in_channels, conv.out_channels) < fewest:
            continue
        geometry = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups)
        is_plain = geometry == ((3, 3), (1, 1), (1, 1), (1, 1), 1) and conv.padding_mode == 'zeros'
        if is_plain and _works():
            conv.forward = partial(_forward, conv)  # type: ignore[method-assign]


def fewest_channels() -> int | None:
    """torch has fast sparse sums on no other instruction set. AVX-512 without bfloat16 is Intel's:
    on AMD's, MKL's products are half as fast as oneDNN's convolution, and nothing is gained."""
    by_capability = {'AVX2': 64, 'AVX512': None if cpu_has_bfloat16() else 96}
    return by_capability.get(torch.backends.cpu.get_cpu_capability())


def _forward(conv: Any, maps: Tensor) -> Tensor:
    # Exporters and compilers must see torch's own operations.
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    if is_traced or torch.is_autocast_enabled('cpu') or not _is_quicker(maps, conv.weight):
        return nn.Conv2d.forward(conv, maps)
    return _Convolution.apply(maps, conv.weight, conv.bias)


def _is_quicker(maps: Tensor, weight: Tensor) -> bool:
    channels, cells = min(weight.shape[:2]), maps.numel() // weight.shape[1]
    is_suited = maps.is_cpu and maps.dim() == 4 and maps.dtype == weight.dtype == torch.float32
    return is_suited and cells >= max(FEWEST_CELLS, FEWEST_VALUES / channels)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(maps, weight)
        return winograd.convolve(maps, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        # Gradients are on here only if second derivatives are wanted.
        way = _plain_gradients if torch.is_grad_enabled() else winograd.gradients
        maps, weight = ctx.saved_tensors
        return way(gradient, maps, weight, ctx.needs_input_grad)


def _plain_gradients(
    gradient: Tensor, maps: Tensor, weight: Tensor, needed: tuple[bool, ...]
) -> tuple[Tensor | None, ...]:
    return (
        conv2d_input(maps.shape, weight, gradient, padding=1),
        conv2d_weight(maps, weight.shape, gradient, padding=1),
        gradient.sum((0, 2, 3)) if needed[2] else None,
    )


@cache
def _works() -> bool:
    every = (True, True, True)
    return agrees(
        lambda x, w, b: [winograd.convolve(x, w, b), *winograd.gradients(x, x, w, every)],
        lambda x, w, b: [F.conv2d(x, w, b, padding=1), *_plain_gradients(x, x, w, every)],
        [(2, 8, 7, 9), (8, 8, 3, 3), (8,)],
    )
