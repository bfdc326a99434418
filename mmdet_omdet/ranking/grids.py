"""Cut a model's values on the proposals' grids down to a few channels, before they are stored."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mmdet_omdet.ranking.points import GRID, POINTS_PER_IMAGE, PROPOSALS_PER_IMAGE
from mmdet_omdet.ranking.scores.laterals import leading_directions

# Of all maps together. Where a box's edges lie shows in the layout of a few strong channels.
CHANNELS = 48
ROUNDS = 8
_PLACES = POINTS_PER_IMAGE + PROPOSALS_PER_IMAGE * GRID**2


class NarrowGrids:
    """Keeps the leading principal components that the grids of the first images have.

    Args:
        maps: Each map's (images * places, channels) values at ``Points.places`` of those images.
    """

    def __init__(self, maps: Sequence[np.ndarray], device: torch.device) -> None:
        self._directions = []
        for values in maps:
            channels = values.shape[1]
            grids = values.reshape(-1, _PLACES, channels)[:, POINTS_PER_IMAGE:]
            rows = [grids.reshape(-1, channels)]
            _, directions = leading_directions(rows.copy, CHANNELS // len(maps), ROUNDS)
            self._directions.append(torch.from_numpy(directions).to(device))

    def __call__(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Each map's (points, channels), and then each map's (proposals, cells * few channels)."""
        points, grids = [], []
        for values, directions in zip(maps, self._directions, strict=True):
            by_image = values.unflatten(0, (-1, _PLACES))
            points.append(by_image[:, :POINTS_PER_IMAGE].clone().flatten(0, 1))
            narrow = (by_image @ directions)[:, POINTS_PER_IMAGE:]
            grids.append(narrow.reshape(len(by_image) * PROPOSALS_PER_IMAGE, -1))
        return [*points, *grids]
