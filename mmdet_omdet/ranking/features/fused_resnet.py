"""mmdet's ResNet, ResNeXt and RegNet, rebuilt from fused convolutions, with a step per stage."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mmdet_omdet.ops.fast.deform_conv import DeformConv
from mmdet_omdet.ops.fast.folded_norm import folded, is_batch_norm
from mmdet_omdet.ops.fast.fused_conv import FusedConv, Geometry
from mmdet_omdet.ranking.features.steps import Step
from mmdet_omdet.zoo.network import is_one_of

Layer = Callable[[Tensor], Tensor]


def is_deformable(module: nn.Module) -> bool:
    return is_one_of(module, 'mmcv', 'DeformConv2dPack', 'ModulatedDeformConv2dPack')


def is_plain_resnet(backbone: nn.Module) -> bool:
    """Whether it is of one of these very classes, with BatchNorm and without plugins."""
    if not is_one_of(backbone, 'mmdet', 'ResNet', 'ResNetV1d', 'ResNeXt', 'RegNet'):
        return False
    return not backbone.plugins and all(
        type(module) is nn.Conv2d or is_deformable(module) or is_batch_norm(module)
        for module in backbone.modules()
        if list(module.parameters(False))
    )


def resnet_steps(backbone: Any, count: int, device: torch.device, dtype: torch.dtype) -> list[Step]:
    """After step i the maps are the outputs of stages 0 to i. The first step includes the stem."""
    steps = []
    for index, name in enumerate(backbone.res_layers[:count]):
        builder = LayerBuilder(device, dtype)
        layers = [] if index else builder.sequence(_stem(backbone))
        for block in getattr(backbone, name):
            # A stage's input may be shared or pooled later. Any other map can be overwritten.
            layers.append(builder.block(block, owns_input=bool(layers)))
        run = partial(_append_stage if index else _first_stage, layers)
        steps.append(Step(run, builder.digest.hexdigest()))
    return steps


class LayerBuilder:
    """Makes fused layers, and a digest of everything that they compute with."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype
        self.digest = hashlib.sha256()

    def conv(self, conv: Any, norm: nn.Module | None, relu: bool) -> Any:
        weight, bias = folded(conv, norm)
        geometry = Geometry(
            _pair(conv.stride), _pair(conv.padding), _pair(conv.dilation), conv.groups
        )
        self.digest.update(repr((weight.shape, geometry, relu)).encode())
        for part in (weight, bias):
            self.digest.update(part.contiguous().numpy().data)
        weight, bias = weight.to(self.device, self.dtype), bias.to(self.device, self.dtype)
        if is_deformable(conv):
            offsets = self.conv(conv.conv_offset, None, relu=False)
            return DeformConv(weight, bias, geometry, relu, offsets, conv.deform_groups)
        return FusedConv(weight, bias, geometry, relu)

    def sequence(self, modules: Sequence[nn.Module]) -> list[Layer]:
        """Pooling layers as they are, and each run of convolution, norm and ReLU as one layer."""
        layers: list[Layer] = []
        for index, module in enumerate(modules):
            if isinstance(module, nn.Conv2d):
                relu = any(isinstance(later, nn.ReLU) for later in modules[index + 2 : index + 3])
                layers.append(self.conv(module, modules[index + 1], relu))
            elif isinstance(module, (nn.MaxPool2d, nn.AvgPool2d)):
                self.digest.update(repr(module).encode())
                layers.append(module)
        return layers

    def block(self, block: Any, owns_input: bool) -> Layer:
        depth = 3 if hasattr(block, 'conv3') else 2
        *body, last = (
            self.conv(getattr(block, f'conv{i}'), getattr(block, f'norm{i}'), relu=True)
            for i in range(1, depth + 1)
        )
        shortcut = self.sequence(list(block.downsample or ()))
        return _Block(body, last, shortcut or ([] if owns_input else [torch.clone]))


@dataclass
class _Block:
    body: list[Layer]
    last: FusedConv
    shortcut: list[Layer]

    def __call__(self, maps: Tensor) -> Tensor:
        return self.last(_chain(self.body, maps), _chain(self.shortcut, maps))


def _stem(backbone: Any) -> list[nn.Module]:
    first = backbone.stem if backbone.deep_stem else (backbone.conv1, backbone.norm1, backbone.relu)
    return [*first, backbone.maxpool] if hasattr(backbone, 'maxpool') else [*first]


def _chain(layers: list[Layer], maps: Tensor) -> Tensor:
    for layer in layers:
        maps = layer(maps)
    return maps


def _first_stage(layers: list[Layer], maps: list[Tensor]) -> list[Tensor]:
    return [_chain(layers, maps[0])]


def _append_stage(layers: list[Layer], maps: list[Tensor]) -> list[Tensor]:
    return [*maps, _chain(layers, maps[-1])]


def _pair(value: int | Sequence[int]) -> tuple[int, ...]:
    return (value, value) if isinstance(value, int) else tuple(value)
