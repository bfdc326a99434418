"""The residual blocks of mmdet and timm: folded without a trial run, and fused on a GPU."""

from collections.abc import Collection, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdet_omdet.ops.fast.batch_norm import fold, is_batch_norm
from mmdet_omdet.ops.fast.deform_conv import is_deformable
from mmdet_omdet.ops.fast.self_check import agrees

# The blocks of ResNeXt and RegNet inherit their forward from these.
BLOCKS = {
    f'{source}.{name}.forward'
    for source in ('mmdet.models.backbones.resnet', 'timm.models.resnet')
    for name in ('BasicBlock', 'Bottleneck')
}


def fold_resnets(network: nn.Module, watched: Collection[nn.Module] = ()) -> None:
    """Fold the BatchNorms of blocks and stems; ``sample_by_rows`` must have been applied."""
    pairs = (pair for module in network.modules() for pair in _pairs(module))
    fold(network, [pair for pair in pairs if _can_fold(*pair)], watched)


def fuse_with_cudnn(network: nn.Module, watched: Collection[nn.Module] = ()) -> None:
    """Run convolution, bias, residual sum and ReLU as one kernel, in the folded blocks."""
    for block in filter(_is_block, network.modules()):
        layers = [own for name, own in block.named_children() if name != 'downsample']
        is_plain = all(
            type(own) in (nn.Conv2d, nn.ReLU, nn.Identity) or is_deformable(own) for own in layers
        )
        weight = _convs(block)[0].weight
        is_watched = any(layer in watched for layer in layers)
        if is_plain and not is_watched and _has_cudnn(weight.device, weight.dtype):
            block.forward = partial(_forward, block)


def _is_block(module: nn.Module) -> bool:
    forward = type(module).forward
    return f'{forward.__module__}.{forward.__qualname__}' in BLOCKS


def _convs(block: Any) -> list[Any]:
    return [getattr(block, f'conv{i}') for i in (1, 2, 3) if hasattr(block, f'conv{i}')]


def _pairs(module: Any) -> Iterator[tuple[Any, Any]]:
    """Layers that follow each other. A stem is known by its blocks, since timm wraps its ResNet."""
    children = dict(module.named_children())
    if _is_block(module):
        yield from pairwise(module.downsample or ())
        for number, conv in enumerate(_convs(module), 1):
            yield conv, getattr(module, f'bn{number}', None)
    elif any(map(_is_block, children.get('layer1', nn.Identity()).children())):
        yield children.get('conv1'), children.get('bn1')


def _can_fold(conv: Any, norm: Any) -> bool:
    """A pruned layer's weight is no parameter, but is computed again before each call."""
    is_conv = type(conv) is nn.Conv2d or is_deformable(conv)
    return is_conv and isinstance(conv.weight, nn.Parameter) and is_batch_norm(norm)


def _forward(block: Any, maps: Tensor) -> Tensor:
    residual = block.downsample(maps) if block.downsample else maps
    *body, last = _convs(block)
    for conv in body:
        maps = _layer(conv, maps)
    return _layer(last, maps, residual)


def _layer(conv: Any, maps: Tensor, residual: Tensor | None = None) -> Tensor:
    # Only wide kernels, which are what it was measured on.
    if type(conv) is nn.Conv2d and conv.weight.shape[1] % 64 == 0:
        geometry = (conv.stride, conv.padding, conv.dilation, conv.groups)
        return _fused(maps, conv.weight, conv.bias, residual, geometry)
    return (conv(maps) if residual is None else conv(maps).add_(residual)).relu_()


def _fused(
    maps: Tensor, weight: Tensor, bias: Any, residual: Tensor | None, geometry: tuple
) -> Tensor:
    maps = maps.to(weight.dtype)
    if residual is None:
        return torch.cudnn_convolution_relu(maps, weight, bias, *geometry)
    return torch.cudnn_convolution_add_relu(maps, weight, residual.to(maps), 1, bias, *geometry)


def _has_cudnn(device: torch.device, dtype: torch.dtype) -> bool:
    is_there = device.type == 'cuda' and torch.backends.cudnn.enabled and torch.version.hip is None
    return is_there and _works(device, dtype)


@cache
def _works(device: torch.device, dtype: torch.dtype) -> bool:
    geometry = ((1, 1), (1, 1), (1, 1), 1)

    def fused(maps: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        maps, weight = (own.contiguous(memory_format=torch.channels_last) for own in (maps, weight))
        return [_fused(maps, weight, 9 * bias, added, geometry) for added in (None, 9 * maps)]

    def plain(maps: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
        return [(F.conv2d(maps, weight, 9 * bias, *geometry) + n * maps).relu() for n in (0, 9)]

    return agrees(fused, plain, [(1, 64, 8, 8), (64, 64, 3, 3), (64,)], device, dtype)
