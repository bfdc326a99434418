"""Deformable convolution for inference on channels-last maps.

Each sample is a weighted sum of four rows of the map, which one threaded ``embedding_bag``
computes. The CPU kernels of torchvision and mmcv sample channel by channel, on one thread.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdet_omdet.ops.exact_class import is_one_of

# On a CPU, this many sampled values at a time stay in the cache until the kernel reads them.
_CHUNK = 1 << 21


def is_deformable(module: nn.Module) -> bool:
    """Its ``conv_offset`` predicts (dy, dx) for each deformable group and kernel tap, and after
    these, in the modulated form, a logit for each."""
    return is_one_of(module, 'mmcv', 'DeformConv2dPack', 'ModulatedDeformConv2dPack')


def sample_by_rows(network: nn.Module) -> None:
    """Rewrite each deformable convolution, which may then have a bias in either form."""
    for conv in filter(is_deformable, network.modules()):
        conv.forward = partial(_forward, conv)


def _forward(conv: Any, maps: Tensor) -> Tensor:
    batch, channels, height, width = maps.shape
    predicted = conv.conv_offset(maps)
    rows, weights = _corners(conv, predicted.float(), height, width)
    table = maps.permute(0, 2, 3, 1).reshape(-1, channels // conv.deform_groups).float()
    taps, cells = rows.shape[:2]
    step = max(1, _CHUNK // (taps * channels)) if maps.is_cpu else cells
    # Samples form a map with a row per tap and a column per output cell.
    kernel, bias = conv.weight.flatten(2)[..., None], getattr(conv, 'bias', None)
    # Not ``contiguous``, which leaves the last axis a stride that oneDNN misreads with groups.
    kernel = kernel.clone(memory_format=torch.channels_last)
    outputs = []
    for row, weight in zip(rows.split(step, 1), weights.split(step, 1), strict=True):
        samples = F.embedding_bag(
            row.reshape(-1, 4), table, per_sample_weights=weight.reshape(-1, 4), mode='sum'
        )
        samples = samples.to(maps.dtype).view(1, taps, -1, channels).permute(0, 3, 1, 2)
        outputs.append(F.conv2d(samples, kernel, bias, groups=conv.groups)[0, :, 0].T)
    return torch.cat(outputs).view(batch, *predicted.shape[2:], -1).permute(0, 3, 1, 2)


def _corners(conv: Any, predicted: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Table rows and bilinear weights, both (taps, output cells, deformable groups, 4)."""
    batch, _, *output_size = predicted.shape
    groups, device, kernel_size = conv.deform_groups, predicted.device, conv.weight.shape[2:]
    count, moves = groups * kernel_size.numel(), conv.conv_offset  # It moves as the kernel does.

    def by_tap(values: Tensor) -> Tensor:
        """(B, groups * taps, H, W) as (kernel H, kernel W, B, H, W, groups)."""
        return values.unflatten(1, (groups, *kernel_size)).permute(2, 3, 0, 4, 5, 1).contiguous()

    sides = []
    for axis, extent in enumerate((height, width)):
        tap = torch.arange(kernel_size[axis], device=device) * moves.dilation[axis]
        cell = torch.arange(output_size[axis], device=device) * moves.stride[axis]
        grid = tap[:, None] + cell - moves.padding[axis]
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
    flat = (kernel_size.numel(), -1, groups, 4)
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
