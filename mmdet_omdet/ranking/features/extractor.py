"""One model of a zoo, ready to describe objects."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from mmdet_omdet.ops.fast.switch import is_fast
from mmdet_omdet.ops.precision import computing_in
from mmdet_omdet.ops.pyramid_reader import PyramidReader, at_points
from mmdet_omdet.ranking.features.levels import assign_levels
from mmdet_omdet.ranking.features.used_maps import box_levels, point_sources, producer
from mmdet_omdet.zoo.early_exit import EarlyExit
from mmdet_omdet.zoo.network import Network, as_maps
from mmdet_omdet.zoo.normalisation import Sizes
from mmdet_omdet.zoo.probe import Probe


class Extractor(nn.Module):
    """Pixels and boxes in, one feature vector per box out.

    Args:
        stride: Use that one map alone.

    Attributes:
        strides: Those of the maps that the boxes' features are taken from.
        sources: The maps that the head score reads at points.
        taps: The modules inside the backbone whose outputs are read.
        parameter_count: Of the whole backbone and neck, like ``gflops``.
        narrow: From the values at points to what is kept of them.
    """

    def __init__(
        self,
        network: Network,
        seen: Probe,
        device: torch.device,
        dtype: torch.dtype,
        stride: int | None = None,
    ) -> None:
        super().__init__()
        self.normalisation, self.device, self.dtype = network.normalisation, device, dtype
        self.parameter_count, self.flops_per_pixel = seen.parameter_count, seen.flops_per_pixel
        self.narrow: Callable[[list[Tensor]], list[Tensor]] = list

        strides = list(network.strides or seen.strides)
        used = box_levels(network, seen, strides, stride)
        self.strides, self.channels = strides[used], seen.maps[used.start].shape[1]
        self.sources = point_sources(network, seen, strides, stride)
        outputs = [own.origin for own in self.sources if isinstance(own.origin, int)]
        self.taps = [own.origin for own in self.sources if isinstance(own.origin, nn.Module)]
        self.backbone = EarlyExit(network.backbone, [network.backbone, *self.taps])
        self.reader = PyramidReader(network.neck, strides, used, outputs)

        # A backbone without a neck may stop at the one map that describes the boxes.
        self.short_backbone, self.is_one_map = None, stride is not None
        stops_early = network.neck is None and len(self.strides) == 1 < len(strides)
        if stops_early and (last := producer(seen, seen.maps[used.start])) is not None:
            self.short_backbone = EarlyExit(network.backbone, [last])
            self.taps.append(last)

    def forward(
        self, images: Tensor, boxes: Sequence[Tensor], sizes: Sizes | None = None
    ) -> Tensor:
        """Features of shape (sum of n, channels), in float32, on the extractor's device.

        Args:
            images: (B, 3, H, W) BGR bytes, resized, and padded to a multiple of 32.
            boxes: For each image, (n, 4) corners in its pixels.
            sizes: For each image, (h, w) before padding.
        """
        return self.describe(self.prepare(images, sizes), boxes)[0]

    @torch.inference_mode()
    def prepare(self, images: Tensor, sizes: Sizes | None) -> Tensor:
        """The network's input."""
        pixels = self.normalisation(images.to(self.device), sizes).to(self.dtype)
        # Compiled mmcv's own deformable layers refuse channels-last maps.
        return pixels if is_fast() else pixels.contiguous()

    @torch.inference_mode()
    def describe(
        self, pixels: Tensor, boxes: Sequence[Tensor], points: Tensor | None = None
    ) -> list[Tensor]:
        """The boxes' features, and then each source's values at the (B, n, 2) ``points``."""
        with computing_in(self.device, self.dtype):
            if self.short_backbone is not None and (points is None or self.is_one_map):
                # The one map that is read stands in every place.
                maps, inner = self.short_backbone(pixels) * len(self.reader.strides), []
            else:
                outputs, *inner = self.backbone(pixels)
                maps = self.reader(as_maps(outputs))
        values = [] if points is None else self._read(maps, inner, points)
        image_index = torch.repeat_interleave(torch.tensor([len(own) for own in boxes]))
        corners = torch.cat(list(boxes)).to(self.device, torch.float32)
        return [self.pool(maps, corners, image_index.to(self.device)), *values]

    def pool(self, maps: list[Tensor], boxes: Tensor, image_index: Tensor) -> Tensor:
        """The mean of each box's RoIAlign, on the level that its size calls for."""
        return self.reader.pool(maps, boxes, image_index, assign_levels(boxes, self.strides))

    def _read(self, maps: list[Tensor], inner: list[Tensor], points: Tensor) -> list[Tensor]:
        count, each, _ = points.shape
        image_index = torch.arange(count * each, device=self.device) // each
        places = points.flatten(0, 1).float().to(self.device, non_blocking=True), image_index
        of_outputs, inner_maps = iter(self.reader.read(maps, *places)), iter(inner)
        values = [
            next(of_outputs)
            if isinstance(source.origin, int)
            else at_points(next(inner_maps), source.stride, *places)
            for source in self.sources
        ]
        return self.narrow(values)

    def gflops(self, height: int, width: int) -> float:
        """The cost of the model as published, at two operations per multiply-add."""
        return self.flops_per_pixel * height * width / 1e9

    @property
    def weight_bytes(self) -> int:
        """About how much memory the extractor holds between calls."""
        return self.parameter_count * self.dtype.itemsize
