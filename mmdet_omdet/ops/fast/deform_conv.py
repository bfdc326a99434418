"""Deformable convolution for inference on channels-last maps.

Each sample is a weighted sum of four rows of the map, which one threaded ``embedding_bag``
computes. The CPU kernels of torchvision and mmcv sample channel by channel, on one thread.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from mmdet_omdet.ops.fast.fused_conv import FusedConv, Geometry

# On a CPU, this many sampled values at a time stay in the cache until the kernel reads them.
_CHUNK = 1 << 21


class DeformConv:
    """mmcv's ``DeformConv2dPack`` or ``ModulatedDeformConv2dPack``, then an optional ReLU.

    Args:
        offsets: Predicts (dy, dx) for each deformable group and kernel tap, and after these, in
            the modulated form, a logit for each.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor,
        geometry: Geometry,
        relu: bool,
        offsets: FusedConv,
        deform_groups: int,
    ) -> None:
        self.kernel_size = weight.shape[2:]
        self.geometry, self.offsets, self.deform_groups = geometry, offsets, deform_groups
        # Samples form a map with a row per tap and a column per output cell.
        flat = Geometry(groups=geometry.groups)
        self.kernel = FusedConv(weight.flatten(2)[..., None], bias, flat, relu)

    def __call__(self, maps: Tensor) -> Tensor:
        batch, channels = maps.shape[:2]
        predicted = self.offsets(maps)
        rows, weights = self._corners(predicted.float(), maps.shape[2], maps.shape[3])
        table = maps.permute(0, 2, 3, 1).reshape(-1, channels // self.deform_groups).float()
        taps, cells = rows.shape[:2]
        step = max(1, _CHUNK // (taps * channels)) if maps.device.type == 'cpu' else cells
        outputs = []
        for row, weight in zip(rows.split(step, 1), weights.split(step, 1), strict=True):
            samples = F.embedding_bag(
                row.reshape(-1, 4), table, per_sample_weights=weight.reshape(-1, 4), mode='sum'
            )
            samples = samples.to(maps.dtype).view(1, taps, -1, channels).permute(0, 3, 1, 2)
            outputs.append(self.kernel(samples)[0, :, 0].T)
        return torch.cat(outputs).view(batch, *predicted.shape[2:], -1).permute(0, 3, 1, 2)

    def _corners(self, predicted: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
        """Table rows and bilinear weights, both (taps, output cells, deformable groups, 4)."""
        batch, _, *output_size = predicted.shape
        groups, device = self.deform_groups, predicted.device
        count = groups * self.kernel_size.numel()

        def by_tap(values: Tensor) -> Tensor:
            """(B, groups * taps, H, W) as (kernel H, kernel W, B, H, W, groups)."""
            values = values.unflatten(1, (groups, *self.kernel_size))
            return values.permute(2, 3, 0, 4, 5, 1).contiguous()

        sides = []
        for axis, extent in enumerate((height, width)):
            tap = torch.arange(self.kernel_size[axis], device=device) * self.geometry.dilation[axis]
            cell = torch.arange(output_size[axis], device=device) * self.geometry.stride[axis]
            grid = tap[:, None] + cell - self.geometry.padding[axis]
            shape = [1] * 6
            shape[axis], shape[3 + axis] = grid.shape
            points = by_tap(predicted[:, axis : 2 * count : 2]) + grid.view(shape)
            sides.append(_neighbours(points, extent))

        first = torch.arange(batch, device=device).view(-1, 1, 1, 1) * height
        group = torch.arange(groups, device=device)
        corners = [
            (((first + y) * width + x) * groups + group, y_weight * x_weight)
            for y, y_weight in sides[0]
            for x, x_weight in sides[1]
        ]
        rows, weights = (torch.stack(parts, -1) for parts in zip(*corners, strict=True))
        if predicted.shape[1] > 2 * count:
            weights *= by_tap(predicted[:, 2 * count :]).sigmoid()[..., None]
        flat = (self.kernel_size.numel(), -1, groups, 4)
        return rows.view(flat), weights.view(flat)


def _neighbours(points: Tensor, extent: int) -> list[tuple[Tensor, Tensor]]:
    """The cell on either side of each point and its weight, which is zero outside the map."""
    before = points.floor()
    fraction = points - before
    neighbours = []
    for cell, weight in ((before.long(), 1 - fraction), (before.long() + 1, fraction)):
        clamped = cell.clamp(0, extent - 1)
        neighbours.append((clamped, weight * (clamped == cell)))
    return neighbours
