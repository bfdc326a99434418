"""A neck, and the reading of its maps in boxes and at points."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mmdet_omdet.ops.roi_pool import roi_mean


class PyramidReader(nn.Module):
    """``pool`` and ``read`` take what ``forward`` makes of a backbone's maps.

    Args:
        strides: Those of all the neck's maps, or of the backbone's if there is no neck.
        for_boxes, for_points: Which of these maps are read.
    """

    def __init__(
        self,
        neck: nn.Module | None,
        strides: Sequence[int],
        for_boxes: slice,
        for_points: Sequence[int],
    ) -> None:
        super().__init__()
        self.neck, self.strides = neck, strides
        self.for_boxes, self.for_points = for_boxes, for_points

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        pyramid = maps if self.neck is None else self.neck(maps)
        return [pyramid] if isinstance(pyramid, Tensor) else list(pyramid)

    def pool(self, maps: list[Tensor], boxes: Tensor, images: Tensor, levels: Tensor) -> Tensor:
        """The (n, C) mean of each box's RoIAlign; ``levels`` count from the first map for boxes."""
        return roi_mean(maps[self.for_boxes], self.strides[self.for_boxes], boxes, images, levels)

    def read(self, maps: list[Tensor], points: Tensor, images: Tensor) -> list[Tensor]:
        """(n, C) of each map for points."""
        return [at_points(maps[i], self.strides[i], points, images) for i in self.for_points]


def at_points(level: Tensor, stride: int, points: Tensor, images: Tensor) -> Tensor:
    """The (n, C) values of a map at (n, 2) x, y in the pixels of ``images``."""
    boxes, levels = points.repeat(1, 2), torch.zeros_like(images)
    return roi_mean([level], [stride], boxes, images, levels, size=1, sampling_ratio=1)
