"""Any model of a zoo as a trainable mmdet backbone, under one standard FPN."""

from typing import Any

import torch
from mmdet.models.necks import FPN
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional

from mmdet_omdet.ranking.extraction.layouts import backbone_and_neck
from mmdet_omdet.ranking.extraction.network import Network
from mmdet_omdet.ranking.extraction.normalisation import Normalisation
from mmdet_omdet.ranking.extraction.probe import Probe, probe
from mmdet_omdet.ranking.extraction.strict_loading import load_strictly
from mmdet_omdet.ranking.zoo import ZooEntry
from mmdet_omdet.weights.download import fetch
from mmdet_omdet.weights.loading import load_checkpoint

STRIDES = (4, 8, 16, 32)


@MODELS.register_module()
class PretrainedPyramid(nn.Module):
    """P2 to P6, 256 channels each, from one of ``timm``, ``hf`` and ``backbone``.

    Each level starts from the network's output of that stride. Where there is none, as in DETR, it
    starts from the widest inner map of that stride, or else from the nearest output, resized.

    Args:
        timm, hf: As in a zoo file.
        backbone, neck: mmdet configs. ``init_weights`` fills them from ``checkpoint``.
    """

    def __init__(
        self,
        timm: str | None = None,
        hf: str | None = None,
        backbone: dict | None = None,
        neck: dict | None = None,
        checkpoint: str | None = None,
    ) -> None:
        super().__init__()
        # Imported here, because loading a network may itself import mmdet, and so this module.
        from mmdet_omdet.ranking.extraction.loading import load_network
        from mmdet_omdet.ranking.extraction.mmdet_models import build_parts

        if backbone is None:
            network = load_network(ZooEntry('backbone', timm=timm, hf=hf))
            network.parts.requires_grad_(True)
        else:
            parts = build_parts(dict(backbone=backbone, neck=neck))
            network = Network(parts['backbone'], parts.get('neck'), Normalisation(), True)
        self.network, self.checkpoint = network, checkpoint
        self.pretrained = nn.ModuleDict(
            dict(zip(('backbone', 'neck'), network.parts, strict=False))
        )
        self.pretrained.eval()
        with torch.no_grad():
            seen = probe(network)
        self.sources, channels = zip(*(_source(seen, stride) for stride in STRIDES), strict=True)
        self.fpn = FPN(list(channels), 256, num_outs=5)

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
        for source, stride in zip(self.sources, STRIDES, strict=True):
            level, size = maps[source], [side // stride for side in images.shape[2:]]
            if list(level.shape[2:]) != size:
                level = functional.interpolate(level, size, mode='bilinear')
            levels.append(level)
        return self.fpn(levels)


def _source(seen: Probe, stride: int) -> tuple[int | nn.Module, int]:
    """The index of an output, or the module that gives an inner map; and its channels."""
    if stride not in seen.strides:
        side = seen.pixels.shape[2] // stride
        modules = [module for module, _, _ in seen.calls]
        inner = [
            (module, output.shape[1])
            for module, _, output in reversed(seen.calls)
            if isinstance(output, Tensor)
            and (len(output), *output.shape[2:]) == (1, side, side)
            and modules.count(module) == 1
        ]
        if inner:
            return max(inner, key=lambda candidate: candidate[1])
    nearest = min(range(len(seen.maps)), key=lambda index: abs(seen.strides[index] - stride))
    return nearest, seen.maps[nearest].shape[1]
