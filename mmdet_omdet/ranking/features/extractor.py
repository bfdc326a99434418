"""One model of a zoo, ready to describe objects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mmdet_omdet.ranking.features.steps import Step
from mmdet_omdet.zoo.normalisation import Normalisation, Sizes

Pool = Callable[[list[Tensor], Tensor, Tensor], Tensor]
Read = Callable[[list[Tensor], Tensor, Tensor], list[Tensor]]


@dataclass(eq=False)
class Extractor:
    """Pixels and boxes in, one feature vector per box out.

    Attributes:
        point_steps: As ``steps``, but they also give the maps that the head score reads.
        pool: From the last step's maps, the boxes and their image indices to the features.
        read: From the last point step's maps, the points and their image indices to the value of
            each of those maps at the points.
        strides: Those of the maps that features are taken from.
        parameter_count: Of the whole backbone and neck, like ``gflops``.
        narrow: From what ``read`` gives to what is kept of it.
    """

    normalisation: Normalisation
    steps: list[Step]
    point_steps: list[Step]
    pool: Pool
    read: Read
    device: torch.device
    dtype: torch.dtype
    channels: int
    strides: list[int]
    parameter_count: int
    flops_per_pixel: float
    narrow: Callable[[list[Tensor]], list[Tensor]] = list

    def __call__(
        self, images: Tensor, boxes: Sequence[Tensor], sizes: Sizes | None = None
    ) -> Tensor:
        """Features of shape (sum of n, channels), in float32, on the extractor's device.

        Args:
            images: (B, 3, H, W) BGR bytes, resized, and padded to a multiple of 32.
            boxes: For each image, (n, 4) corners in its pixels.
            sizes: For each image, (h, w) before padding.
        """
        maps = self.prepare(images, sizes)
        for step in self.steps:
            maps = self.advance(step, maps)
        return self.describe(maps, boxes)

    @torch.inference_mode()
    def prepare(self, images: Tensor, sizes: Sizes | None) -> list[Tensor]:
        """The input of the first step."""
        return [self.normalisation(images.to(self.device), sizes).to(self.dtype)]

    @torch.inference_mode()
    def advance(self, step: Step, maps: list[Tensor]) -> list[Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            return step.run(maps)

    @torch.no_grad()
    def describe(self, maps: list[Tensor], boxes: Sequence[Tensor]) -> Tensor:
        """The features, from the output of the last step."""
        image_index = torch.repeat_interleave(torch.tensor([len(own) for own in boxes]))
        corners = torch.cat(list(boxes)).to(self.device, torch.float32)
        return self.pool(maps, corners, image_index.to(self.device))

    @torch.no_grad()
    def describe_points(self, maps: list[Tensor], points: Tensor) -> list[Tensor]:
        """(B * n, channels) of each map, from the last point step's output and (B, n, 2) x, y."""
        count, each, _ = points.shape
        image_index = torch.arange(count * each, device=self.device) // each
        positions = points.flatten(0, 1).float().to(self.device, non_blocking=True)
        return self.narrow(self.read(maps, positions, image_index))

    def gflops(self, height: int, width: int) -> float:
        """The cost of the model as published, at two operations per multiply-add."""
        return self.flops_per_pixel * height * width / 1e9

    @property
    def weight_bytes(self) -> int:
        """About how much memory the extractor holds between calls."""
        return self.parameter_count * self.dtype.itemsize

    @property
    def input_key(self) -> str:
        """Equal for extractors whose ``prepare`` gives the same."""
        return repr((self.normalisation, self.device, self.dtype))
