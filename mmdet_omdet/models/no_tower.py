"""What stands in for the text tower in a model with fixed classes."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.text_tower import with_signature


class NoTower:
    """Gives each name a direction that depends on its spelling alone, and downloads nothing."""

    name = None

    def __init__(self, width: int | None) -> None:
        if not width:
            raise UserError('A text encoder without a tower needs a tower_dim.')
        self.width = width

    def phrases(self, phrases: Sequence[str], device: torch.device) -> Tensor:
        """(n, width)."""
        features = [with_signature(torch.zeros(self.width), phrase) for phrase in phrases]
        return torch.stack(features).to(device)

    def tokens(self, caption: str, device: torch.device) -> Tensor:
        """Always refused."""
        raise UserError('This model has fixed classes, and no text tower to read a caption with.')
