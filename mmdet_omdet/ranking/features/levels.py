"""Pyramid feature matching: Eq. 3 of the Det-LogME paper."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

_CANONICAL_SIZE, _CANONICAL_LEVEL = 224, 4
_SMALL, _LARGE = 64, 512


def assign_levels(boxes: Tensor, strides: Sequence[int]) -> Tensor:
    """For each (x1, y1, x2, y2), the index into ``strides`` of the map that describes it."""
    sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0)
    # Level l has stride 2^l. A box moves on from it once its size reaches 224 * 2^(l + 1 - 4).
    limits = [
        _CANONICAL_SIZE * 2 ** (math.log2(stride) - _CANONICAL_LEVEL) for stride in strides[1:]
    ]
    levels = torch.bucketize(sides.prod(1), sides.new_tensor(limits) ** 2, right=True)
    longest = sides.amax(1)
    return levels.masked_fill(longest < _SMALL, 0).masked_fill(longest > _LARGE, len(strides) - 1)
