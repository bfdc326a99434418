"""Any model of a zoo as a trainable mmdet backbone, under one standard FPN."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.necks import FPN
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.backbone import ZooBackbone
from mmdet_omdet.models.map_memo import MEMO
from mmdet_omdet.models.standardiser import Standardiser
from mmdet_omdet.storage.download import fetch
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.storage.plain_config import to_plain
from mmdet_omdet.zoo.building import without_downloads
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.layouts import backbone_and_neck
from mmdet_omdet.zoo.loading import load_network
from mmdet_omdet.zoo.mmdet_models import build_parts
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.normalisation import Normalisation
from mmdet_omdet.zoo.probe import probe
from mmdet_omdet.zoo.strict_loading import load_strictly
from mmdet_omdet.zoo.taps import find_tap

# What the configs and checkpoints of 0.3.0 spell out.
_ALWAYS = dict(extra_levels=0, deepest=True, standardise=True, aligned=True)


@MODELS.register_module()
class PretrainedPyramid(ZooBackbone):
    """An FPN on the standardised maps of one of ``timm``, ``hf`` and ``backbone``.

    Each level starts from the network's output of that stride. Where there is none, as in DETR, it
    starts from the widest inner map of that stride, or else from the nearest output, resized.

    Args:
        timm, hf: As in a zoo file.
        settings: A checkpoint's copy of that model's settings. The name is then not looked up.
        backbone, neck: mmdet configs. ``init_weights`` fills them from ``checkpoint``.
        groups: Of the FPN's GroupNorm, which evens out the scales of different networks' maps.
    """

    def __init__(
        self,
        timm: str | None = None,
        hf: str | None = None,
        settings: dict | None = None,
        backbone: dict | None = None,
        neck: dict | None = None,
        checkpoint: str | None = None,
        strides: Sequence[int] = (8, 16, 32),
        width: int = 256,
        groups: int = 8,
        **fixed: Any,
    ) -> None:
        super().__init__()
        if unknown := [f'{key}={fixed[key]}' for key in fixed if fixed[key] != _ALWAYS.get(key)]:
            raise UserError(f'PretrainedPyramid takes no {unknown[0]}. Take it out of the config.')
        if backbone is None:
            network = load_network(
                ZooEntry('backbone', timm=timm, hf=hf), settings and to_plain(settings)
            )
            network.parts.requires_grad_(True)
        else:
            parts = build_parts(without_downloads(dict(backbone=backbone, neck=neck)))
            network = Network(parts['backbone'], parts.get('neck'), Normalisation(), True)
        self.network, self.checkpoint, self.strides = network, checkpoint, tuple(strides)
        self.pretrained = nn.ModuleDict(
            dict(zip(('backbone', 'neck'), network.parts, strict=False))
        )
        self.pretrained.eval()
        with torch.no_grad():
            seen = probe(network)
        among = set(self.pretrained.modules())
        given = list(network.strides or seen.strides)
        self.taps = [find_tap(seen, given, stride, among) for stride in strides]
        channels = [tap.channels for tap in self.taps]
        self.standardisers = nn.ModuleList(map(Standardiser, channels))
        self.fpn = FPN(channels, width, len(strides), norm_cfg=dict(type='GN', num_groups=groups))

    @property
    def borrowed(self) -> nn.Module:
        return self.pretrained

    def stored_config(self, config: dict[str, Any]) -> dict[str, Any]:
        if isinstance(inner := self.network.backbone, ZooBackbone):
            config = config | dict(backbone=inner.stored_config(config['backbone']))
        return config | dict(settings=self.network.settings, checkpoint=None)

    def init_weights(self) -> None:
        self.fpn.init_weights()
        if self.checkpoint:
            path = fetch(self.checkpoint)
            load_strictly(self.pretrained, backbone_and_neck(load_checkpoint(path)), path)

    def train(self, mode: bool = True) -> 'PretrainedPyramid':
        """The network keeps its BatchNorm statistics, which small batches cannot estimate."""
        super().train(mode)
        self.pretrained.eval()
        return self

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        levels = zip(self.standardisers, MEMO(self._levels, images), strict=True)
        return self.fpn([standardise(level) for standardise, level in levels])

    def _levels(self, images: Tensor) -> list[Tensor]:
        maps: dict[int | nn.Module, Tensor] = {}

        def keep(module: nn.Module, _: Any, output: Tensor) -> None:
            maps[module] = output

        inner = [tap.origin for tap in self.taps if isinstance(tap.origin, nn.Module)]
        hooks = [module.register_forward_hook(keep) for module in inner]
        try:
            maps.update(enumerate(self.network(images)))
        finally:
            for hook in hooks:
                hook.remove()
        return [
            _resized(maps[tap.origin], [n // stride for n in images.shape[2:]], tap.stride / stride)
            for tap, stride in zip(self.taps, self.strides, strict=True)
        ]


def _resized(level: Tensor, size: list[int], factor: float) -> Tensor:
    """By the ratio of the strides, not over the margin that patches of 14 pixels leave."""
    if factor == 1 and list(level.shape[2:]) == size:
        return level
    rows, columns = (math.ceil((side + 0.5) / factor) for side in size)
    margin = [0, columns - level.shape[3], 0, rows - level.shape[2]]
    level = functional.pad(level, [max(side, 0) for side in margin], 'replicate')
    level = functional.interpolate(level, scale_factor=factor, mode='bilinear')
    return level[:, :, : size[0], : size[1]]
