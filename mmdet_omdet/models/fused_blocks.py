"""Run the ResNets of mmdet and timm with BatchNorm folded into fused convolutions.

The modules and their weights stay as they are, and so do the gradients: only ``forward`` is
replaced, and only for as long as BatchNorm keeps its statistics.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mmdet_omdet.ops.fast.folded_norm import folded, is_batch_norm
from mmdet_omdet.ops.fast.fused_conv import (
    HAS_FUSED_KERNELS,
    DifferentiableFusedConv,
    Geometry,
    is_traced,
)

SOURCES = ('mmdet.models.backbones.resnet', 'timm.models.resnet')


def fuse_blocks(backbone: nn.Module) -> None:
    """Speed up every plain residual block of ``backbone``."""
    for block in backbone.modules() if HAS_FUSED_KERNELS else ():
        if _is_plain_block(block):
            block.forward = partial(_forward, block)


def fold_for_good(backbone: nn.Module) -> None:
    """Fold the weights once instead of at every call, in a copy that will not be trained."""
    for module in list(backbone.modules()):
        for owner, conv_name, norm_name in (
            _pairs(module) if _is_plain_block(module) else _stem(module)
        ):
            conv, norm = getattr(owner, conv_name), getattr(owner, norm_name)
            conv.weight, conv.bias = (nn.Parameter(part, False) for part in folded(conv, norm))
            setattr(owner, norm_name, nn.Identity().eval())


def _is_plain_block(block: Any) -> bool:
    kind = type(block)
    if kind.__module__ not in SOURCES or kind.__name__ not in ('BasicBlock', 'Bottleneck'):
        return False
    if getattr(block, 'with_cp', False) or getattr(block, 'with_plugins', False):
        return False
    return all(
        type(leaf) in (nn.Conv2d, nn.ReLU, nn.Identity) or _is_plain_norm(leaf)
        for leaf in block.modules()
        if leaf is not block and not isinstance(leaf, nn.Sequential)
    )


def _is_plain_norm(module: object) -> bool:
    """timm's norms may hold an activation."""
    return is_batch_norm(module) and not hasattr(module, 'act')


def _stem(module: nn.Module) -> list[tuple[nn.Module, str, str]]:
    """A ResNet is known by its blocks, since timm moves its layers into a wrapper."""
    parts = dict(module.named_children())
    is_resnet = 'layer1' in parts and any(map(_is_plain_block, parts['layer1'].children()))
    if is_resnet and type(parts.get('conv1')) is nn.Conv2d and _is_plain_norm(parts.get('bn1')):
        return [(module, 'conv1', 'bn1')]
    return []


def _pairs(block: Any) -> list[tuple[nn.Module, str, str]]:
    """Each convolution and its norm, by owner and names; the shortcut's come first."""
    # timm's ResNet-D has an Identity in front of the two where it need not pool.
    last = len(block.downsample or ()) - 1
    shortcut = [(block.downsample, str(last - 1), str(last))] if block.downsample else []
    depth = 3 if hasattr(block, 'conv3') else 2
    return shortcut + [(block, f'conv{i}', f'bn{i}') for i in range(1, depth + 1)]


def _forward(block: Any, maps: Tensor) -> Tensor:
    layers = [(getattr(owner, conv), getattr(owner, norm)) for owner, conv, norm in _pairs(block)]
    # In training, a GPU would wait for the many small launches that folding takes.
    is_slower = maps.is_cuda and torch.is_grad_enabled()
    if is_traced() or is_slower or any(norm.training for _, norm in layers):
        return type(block).forward(block, maps)
    if torch.is_autocast_enabled(maps.device.type):
        maps = maps.to(torch.get_autocast_dtype(maps.device.type))
    residual = _layer(*layers.pop(0), maps, relu=False) if block.downsample else maps
    for conv, norm in layers[:-1]:
        maps = _layer(conv, norm, maps)
    return _layer(*layers[-1], maps, residual)


def _layer(
    conv: Any, norm: nn.Module, maps: Tensor, residual: Tensor | None = None, relu: bool = True
) -> Tensor:
    weight, bias = (
        part.to(maps.dtype) for part in folded(conv, norm if is_batch_norm(norm) else None)
    )
    geometry = Geometry(conv.stride, conv.padding, conv.dilation, conv.groups)
    return DifferentiableFusedConv.apply(maps, weight, bias, residual, geometry, relu)
