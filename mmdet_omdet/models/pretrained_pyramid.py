"""Any model of a zoo as a trainable mmdet backbone, under one standard FPN."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.necks import FPN
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmdet_omdet.models.map_memo import MEMO
from mmdet_omdet.models.standardiser import Standardiser
from mmdet_omdet.storage.download import fetch
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.layouts import backbone_and_neck
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.normalisation import Normalisation
from mmdet_omdet.zoo.probe import probe
from mmdet_omdet.zoo.strict_loading import load_strictly
from mmdet_omdet.zoo.taps import find_tap


@MODELS.register_module()
class PretrainedPyramid(nn.Module):
    """An FPN, by default P2 to P6, on one of ``timm``, ``hf`` and ``backbone``.

    Each level starts from the network's output of that stride. Where there is none, as in DETR, it
    starts from the widest inner map of that stride, or else from the nearest output, resized.

    Args:
        timm, hf: As in a zoo file.
        backbone, neck: mmdet configs. ``init_weights`` fills them from ``checkpoint``.
        extra_levels: Coarser levels after those of ``strides``.
        deepest: Of several outputs of one stride, as a ViT has, take the last and not the first.
        groups: Of the FPN's GroupNorm, which evens out the scales of different networks' maps.
        standardise: Also even out the channels within each map.
        aligned: Resize a map by the ratio of the strides. Patches of 14 pixels leave a margin,
            over which the map would otherwise be stretched.
    """

    def __init__(
        self,
        timm: str | None = None,
        hf: str | None = None,
        backbone: dict | None = None,
        neck: dict | None = None,
        checkpoint: str | None = None,
        strides: Sequence[int] = (4, 8, 16, 32),
        width: int = 256,
        extra_levels: int = 1,
        groups: int | None = None,
        deepest: bool = False,
        standardise: bool = False,
        aligned: bool = False,
    ) -> None:
        super().__init__()
        # Imported here, because loading a network may itself import mmdet, and so this module.
        from mmdet_omdet.zoo.loading import load_network
        from mmdet_omdet.zoo.mmdet_models import build_parts

        if backbone is None:
            network = load_network(ZooEntry('backbone', timm=timm, hf=hf))
            network.parts.requires_grad_(True)
        else:
            parts = build_parts(dict(backbone=backbone, neck=neck))
            network = Network(parts['backbone'], parts.get('neck'), Normalisation(), True)
        self.network, self.checkpoint, self.strides = network, checkpoint, tuple(strides)
        self.pretrained = nn.ModuleDict(
            dict(zip(('backbone', 'neck'), network.parts, strict=False))
        )
        self.pretrained.eval()
        with torch.no_grad():
            seen = probe(network)
        among = set(self.pretrained.modules())
        given = list((aligned and network.strides) or seen.strides)
        sources = [find_tap(seen, given, stride, among) for stride in strides]
        self.sources: list[int | nn.Module] = []
        self.own_strides = [source.stride if aligned else None for source in sources]
        channels = []
        for source in sources:
            if deepest or isinstance(source.origin, nn.Module):
                self.sources.append(source.origin)
                channels.append(source.channels)
            else:
                self.sources.append(first := given.index(source.stride))
                channels.append(seen.maps[first].shape[1])
        self.standardisers = nn.ModuleList(map(Standardiser, channels if standardise else ()))
        norm = groups and dict(type='GN', num_groups=groups)
        self.fpn = FPN(channels, width, len(strides) + extra_levels, norm_cfg=norm)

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
        levels = MEMO(self._levels, images)
        if self.standardisers:
            levels = [own(level) for own, level in zip(self.standardisers, levels, strict=True)]
        return self.fpn(levels)

    def _levels(self, images: Tensor) -> list[Tensor]:
        maps: dict[int | nn.Module, Tensor] = {}

        def keep(module: nn.Module, _: Any, output: Tensor) -> None:
            maps[module] = output

        hooks = [
            tap.register_forward_hook(keep) for tap in self.sources if isinstance(tap, nn.Module)
        ]
        try:
            maps.update(enumerate(self.network(images)))
        finally:
            for hook in hooks:
                hook.remove()
        levels = []
        for source, own, stride in zip(self.sources, self.own_strides, self.strides, strict=True):
            level, size = maps[source], [side // stride for side in images.shape[2:]]
            if list(level.shape[2:]) != size or own not in (None, stride):
                level = _resized(level, size, own and own / stride)
            levels.append(level)
        return levels


def _resized(level: Tensor, size: list[int], factor: float | None) -> Tensor:
    if factor is None:
        return functional.interpolate(level, size, mode='bilinear')
    rows, columns = (math.ceil((side + 0.5) / factor) for side in size)
    margin = [0, columns - level.shape[3], 0, rows - level.shape[2]]
    level = functional.pad(level, [max(side, 0) for side in margin], 'replicate')
    level = functional.interpolate(level, scale_factor=factor, mode='bilinear')
    return level[:, :, : size[0], : size[1]]
