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


def grid_directions(maps: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each map's (images * places, channels) values, the matrix that keeps the leading
    principal components of its grids."""
    grids = (values.reshape(-1, _PLACES, values.shape[1])[:, POINTS_PER_IMAGE:] for values in maps)
    width = CHANNELS // len(maps)
    return [leading_directions([np.concatenate(own)].copy, width, ROUNDS)[1] for own in grids]


class NarrowGrids:
    """Applies ``grid_directions`` to the maps' values at ``Points.places``."""

    def __init__(self, directions: Sequence[np.ndarray], device: torch.device) -> None:
        self._directions = [torch.from_numpy(own).to(device) for own in directions]

    def __call__(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Each map's (points, channels), and then each map's (proposals, cells * few channels)."""
        points, grids = [], []
        for values, directions in zip(maps, self._directions, strict=True):
            by_image = values.unflatten(0, (-1, _PLACES))
            points.append(by_image[:, :POINTS_PER_IMAGE].clone().flatten(0, 1))
            narrow = (by_image @ directions)[:, POINTS_PER_IMAGE:]
            grids.append(narrow.reshape(len(by_image) * PROPOSALS_PER_IMAGE, -1))
        return [*points, *grids]
