"""The maps that a detector's transformer reads, for families where no one layer gives each."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmdet_omdet.zoo.hf_kinds import size_step


class _Pyramid(nn.Module):
    strides: list[int] | None = None

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model


class _Turbo(_Pyramid):
    def forward(self, pixels: Tensor) -> list[Tensor]:
        return list(self.model.encoder(self.model.vision_backbone(pixels)).extracted_states)


class _GroundingDino(_Pyramid):
    """Its maps before they meet any text."""

    def forward(self, pixels: Tensor) -> list[Tensor]:
        base = self.model.model
        levels = zip(base.input_proj_vision, _masked(base.backbone, pixels)[0], strict=False)
        return [project(level) for project, (level, _) in levels]


class _Windowed(_Pyramid):
    """LW-DETR and RF-DETR, which take squares of whole windows."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.step, patch = size_step(model.config), model.config.backbone_config.patch_size
        factors = getattr(model.config, 'projector_scale_factors', None) or [1]
        self.strides = [round(patch / factor) for factor in factors]

    def forward(self, pixels: Tensor) -> list[Tensor]:
        height, width = pixels.shape[2:]
        side = math.ceil(max(height, width) / self.step) * self.step
        square = functional.pad(pixels, (0, side - width, 0, side - height))
        levels = _masked(self.model.model.backbone, square)
        pairs = zip(
            self.strides or (), levels if isinstance(levels, list) else [levels], strict=True
        )
        return [
            level[..., : math.ceil(height / stride), : math.ceil(width / stride)]
            for stride, (level, _) in pairs
        ]


def _masked(backbone: nn.Module, pixels: Tensor) -> Any:
    return backbone(pixels, torch.ones_like(pixels[:, 0], dtype=torch.long))


PYRAMIDS: dict[str, type[_Pyramid]] = {
    'omdet-turbo': _Turbo,
    'grounding-dino': _GroundingDino,
    'mm-grounding-dino': _GroundingDino,
    'lw_detr': _Windowed,
    'rf_detr': _Windowed,
}
