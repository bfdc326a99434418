"""Aligned RoIAlign for all pyramid levels and images in one call.

With a fixed sampling ratio, each output cell is a weighted sum of a fixed number of rows of the
channels-last maps. One ``embedding_bag`` computes all these sums, threaded, with gradients for
the maps, and with shapes that do not depend on which box goes to which level.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from mmdet_omdet.ops.host_values import filled


class Pyramid:
    """Feature maps as one float32 table with a row per cell, ready to be pooled many times.

    Args:
        maps: (B, C, H, W) for each level, finest first.
        strides: Image pixels per cell, for each level.
    """

    def __init__(self, maps: Sequence[Tensor], strides: Sequence[float]) -> None:
        rows = [level.permute(0, 2, 3, 1).flatten(0, 2).float() for level in maps]
        self.table = torch.cat(rows) if len(rows) > 1 else rows[0].contiguous()
        device = self.table.device
        counts = filled([len(level) for level in rows], device, torch.long)
        self.starts = counts.cumsum(0) - counts
        sides = [side for level in maps for side in level.shape[2:]]
        self.shapes = filled(sides, device, torch.long).view(-1, 2)
        self.strides = filled(strides, device, torch.float32)

    def pool(
        self, boxes: Tensor, image_index: Tensor, levels: Tensor, size: int, sampling_ratio: int
    ) -> Tensor:
        """Pool (n, 4) corner boxes, in image pixels, to (n, size * size, C)."""
        rows, weights = self._taps(boxes, image_index, levels, size, sampling_ratio)
        pooled = self._sum(rows.flatten(0, 1), weights.flatten(0, 1))
        return pooled.view(len(boxes), size * size, self.table.shape[1])

    def mean(
        self, boxes: Tensor, image_index: Tensor, levels: Tensor, size: int, sampling_ratio: int
    ) -> Tensor:
        """The (n, C) mean of ``pool``: one cell that holds all the sample points."""
        return self.pool(boxes, image_index, levels, 1, size * sampling_ratio)[:, 0]

    def _taps(
        self, boxes: Tensor, image_index: Tensor, levels: Tensor, size: int, ratio: int
    ) -> tuple[Tensor, Tensor]:
        """Table rows and their weights for each output cell, both (n, size^2, (2 * ratio)^2)."""
        corners = boxes.detach().float() / self.strides[levels, None] - 0.5
        shapes = self.shapes[levels]
        height, width = shapes.unbind(1)
        # Both axes in one call, since a GPU spends its time on launching these small kernels.
        low, high = corners[:, :2].flatten(), corners[:, 2:].flatten()
        taps = axis_taps(low, high, shapes.flip(1).flatten(), size, ratio)
        (x, y), (x_weights, y_weights) = (
            part.unflatten(0, shapes.shape).unbind(1) for part in taps
        )
        first = self.starts[levels] + image_index * height * width
        y = first[:, None, None] + y * width[:, None, None]
        rows = y[:, :, None, :, None] + x[:, None, :, None, :]
        weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
        shape = (len(boxes), size * size, 4 * ratio * ratio)
        return rows.view(shape), weights.view(shape)

    def _sum(self, rows: Tensor, weights: Tensor) -> Tensor:
        if torch.onnx.is_in_onnx_export():
            # ONNX has no such op, and the exporter would write a loop over the cells.
            return (weights[:, None] @ F.embedding(rows, self.table))[:, 0]
        return F.embedding_bag(rows, self.table, per_sample_weights=weights, mode='sum')


def axis_taps(
    low: Tensor, high: Tensor, extent: Tensor, size: int, ratio: int
) -> tuple[Tensor, Tensor]:
    """Linear interpolation along one axis: indices and weights, both (n, size, 2 * ratio)."""
    steps = (torch.arange(size * ratio, device=low.device) + 0.5) / (size * ratio)
    points = low[:, None] + (high - low)[:, None] * steps
    last = (extent - 1)[:, None]
    # RoIAlign reads zeros from one cell beyond the map, and the border cell until there.
    inside = (points >= -1) & (points <= last + 1)
    points = torch.where(inside, points, 0).clamp(min=0).minimum(last.float())
    before = points.long()
    fraction = points - before
    indices = torch.stack([before, (before + 1).minimum(last)], -1)
    weights = torch.stack([1 - fraction, fraction], -1) * (inside / ratio)[..., None]
    shape = (len(low), size, 2 * ratio)
    return indices.view(shape), weights.view(shape)


def roi_mean(
    maps: Sequence[Tensor],
    strides: Sequence[float],
    boxes: Tensor,
    image_index: Tensor,
    levels: Tensor,
    size: int = 7,
    sampling_ratio: int = 2,
) -> Tensor:
    """The (n, C) mean of each box's RoIAlign, for maps that are pooled only once."""
    return Pyramid(maps, strides).mean(boxes, image_index, levels, size, sampling_ratio)
