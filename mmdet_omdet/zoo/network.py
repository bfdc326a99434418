"""What every source of models is turned into."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from mmdet_omdet.zoo.normalisation import Normalisation


@dataclass
class Network:
    """A plain float32 model in evaluation mode, with its weights.

    Attributes:
        backbone: From normalised images to a sequence of (B, C, H, W) maps, finest first.
        neck: From these maps to the pyramid.
        is_pyramid: Whether a head reads the last maps, or they are the stages of a classifier.
        strides: Those of the last maps, where their sizes would not tell.
        settings: The plain data that a timm or hf network is built from.
    """

    backbone: nn.Module
    neck: nn.Module | None
    normalisation: Normalisation
    is_pyramid: bool
    strides: Sequence[int] | None = None
    settings: dict[str, Any] | None = None

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        maps = as_maps(self.backbone(pixels))
        return maps if self.neck is None else as_maps(self.neck(maps))

    @property
    def parts(self) -> nn.ModuleList:
        """Backbone and neck as one module, for walking over their layers."""
        return nn.ModuleList(part for part in (self.backbone, self.neck) if part is not None)


def as_maps(output: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [output] if isinstance(output, Tensor) else list(output)
