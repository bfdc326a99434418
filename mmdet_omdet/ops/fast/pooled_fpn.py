"""The mean RoIAlign of an FPN's output, without computing that output.

A plain FPN is linear, and so is the mean of a RoIAlign, whose weight for a cell is a row weight
times a column weight. So the order can be swapped: pool the backbone's maps, once for each tap of
the 3x3 output kernel, and apply the FPN's kernels to the nine vectors of each box.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdet_omdet.ops.exact_class import is_one_of
from mmdet_omdet.ops.fast.packed_linear import pack_linear_layers
from mmdet_omdet.ops.fast.separable_sums import separable_sums
from mmdet_omdet.ops.pyramid_reader import PyramidReader
from mmdet_omdet.ops.roi_pool import axis_taps, roi_mean

_SAMPLES = 7 * 2  # along each side of a box: the cells of the RoIAlign times its sampling ratio
_BOXES_AT_ONCE = 256


def pool_before_fpns(network: nn.Module) -> None:
    """Rewrite each reader of a whole linear FPN, whose BatchNorms must have been folded."""
    neck: Any
    for reader in list(network.modules()):
        if isinstance(reader, PyramidReader) and _is_linear_fpn(neck := reader.neck):
            used = range(len(reader.strides))[reader.for_boxes]
            if {*range(len(neck.lateral_convs)), *reader.for_points} <= set(used):
                pooled = PooledFPN(neck, reader.strides[reader.for_boxes], reader.for_points)
                reader.neck = None
                vars(reader).update(pool=pooled.pool, read=pooled.read)


def _is_linear_fpn(neck: Any) -> bool:
    if not is_one_of(neck, 'mmdet', 'FPN') or neck.upsample_cfg.get('mode') != 'nearest':
        return False
    return all(
        type(layer.conv) is nn.Conv2d
        and not layer.with_activation
        and isinstance(layer.norm, nn.Identity | None)
        for layer in (*neck.lateral_convs, *neck.fpn_convs)
    )


class PooledFPN:
    """The methods of ``PyramidReader``, from the backbone's maps, in float32 on the CPU."""

    def __init__(self, neck: Any, strides: Sequence[int], for_points: Sequence[int]) -> None:
        self.strides, self.for_points = strides, for_points
        self.inputs = slice(neck.start_level, neck.backbone_end_level)
        self.laterals = [(layer.conv.weight, layer.conv.bias) for layer in neck.lateral_convs]
        self.outputs = [
            (layer.conv.weight.contiguous(memory_format=torch.channels_last), layer.conv.bias)
            for layer in neck.fpn_convs
        ]
        self.of_taps = nn.ModuleList(_of_taps(w) for w, _ in self.outputs[: len(self.laterals)])
        pack_linear_layers(self.of_taps)
        self.extra_source = neck.add_extra_convs
        self.relu_before_extra = neck.relu_before_extra_convs

    def read(self, maps: list[Tensor], points: Tensor, image_index: Tensor) -> list[Tensor]:
        """For so many points, the laterals are merged whole."""
        levels = self.for_points
        found: dict[int, Tensor] = {}
        above = None
        for level in reversed(range(min(levels, default=len(self.laterals)), len(self.laterals))):
            weight, bias = self.laterals[level]
            merged = _lateral(maps[self.inputs][level], weight) + bias[:, None, None]
            above = merged if above is None else merged.add_(F.interpolate(above, merged.shape[2:]))
            if level in levels:
                taps, mass = _taps_at(merged, points / self.strides[level] - 0.5, image_index)
                found[level] = self.of_taps[level](taps) + mass * self.outputs[level][1]
        for level in set(levels) - set(found):  # A point is a box without extent.
            everywhere = torch.full_like(image_index, level)
            found[level] = self.pool(maps, points.repeat(1, 2), image_index, everywhere)
        return [found[level] for level in levels]

    def pool(
        self, maps: list[Tensor], boxes: Tensor, image_index: Tensor, levels: Tensor
    ) -> Tensor:
        maps = maps[self.inputs]
        features = boxes.new_empty(len(boxes), len(self.outputs[0][1]))
        order = levels.argsort()
        own, extra = order.tensor_split([int((levels < len(maps)).sum())])
        for part in own.split(_BOXES_AT_ONCE) if len(own) else ():
            features[part] = self._pool(maps, boxes[part], image_index[part], levels[part])
        if len(extra):
            features[extra] = roi_mean(
                self._extra_levels(maps[-1].float()),
                self.strides[len(maps) :],
                boxes[extra],
                image_index[extra],
                levels[extra] - len(maps),
            )
        return features

    def _pool(self, maps: list[Tensor], boxes: Tensor, images: Tensor, levels: Tensor) -> Tensor:
        """The boxes are sorted by level. Each reads its own level and, top-down, those above."""
        merged = boxes.new_zeros(len(boxes), 3, 3, len(self.outputs[0][1]))
        features = []
        axes: list[Tensor] = []  # row and column weights of the boxes so far, (n, 3, extent)
        for level in range(int(levels[0]), len(maps)):
            start, end = int((levels < level).sum()), int((levels <= level).sum())
            corners = boxes[start:end] / self.strides[level] - 0.5
            height, width = maps[level].shape[2:]
            new = [_tap_weights(corners[:, 1::2], height), _tap_weights(corners[:, ::2], width)]
            if axes:
                new = [
                    torch.cat([_coarsen(old, added.shape[2]), added])
                    for old, added in zip(axes, new, strict=True)
                ]
            rows, columns = axes = new
            # Less than one where a tap reaches the zero padding, which has no bias either.
            mass = rows.sum(2)[:, :, None, None] * columns.sum(2)[:, None, :, None]
            weight, bias = self.laterals[level]
            merged[:end] += _lateral_sums(maps[level], weight, images[:end], rows, columns)
            merged[:end] += mass * bias
            bias = mass[start:, 1, 1] * self.outputs[level][1]
            features.append((self.of_taps[level], slice(start, end), bias))
        return torch.cat([layer(merged[own].flatten(1)) + bias for layer, own, bias in features])

    def _extra_levels(self, maps: Tensor) -> list[Tensor]:
        """The levels above the backbone's are small, and are computed in full."""
        count = len(self.laterals)
        if self.extra_source != 'on_input':
            maps = F.conv2d(maps, *self.laterals[-1])
        if self.extra_source == 'on_output':
            maps = F.conv2d(maps, *self.outputs[count - 1], padding=1)
        levels = []
        for weight, bias in self.outputs[count:]:
            levels.append(F.conv2d(maps, weight, bias, stride=2, padding=1))
            maps = levels[-1].relu() if self.relu_before_extra else levels[-1]
        return levels


def _of_taps(kernel: Tensor) -> nn.Linear:
    """An output kernel, as a layer on the nine vectors of a box."""
    layer = nn.Linear(kernel[0].numel(), len(kernel), bias=False, device='meta')
    layer.weight = nn.Parameter(kernel.permute(0, 2, 3, 1).flatten(1), False)
    return layer


def _lateral(maps: Tensor, weight: Tensor) -> Tensor:
    return F.conv2d(maps, weight.to(maps.dtype))


def _lateral_sums(
    maps: Tensor, weight: Tensor, images: Tensor, rows: Tensor, columns: Tensor
) -> Tensor:
    """The 1x1 kernel goes on whichever are fewer: the map's cells, or the boxes' nine vectors."""
    if maps[:, 0].numel() < 9 * len(images):
        return separable_sums(_lateral(maps, weight), images, rows, columns)
    return F.linear(separable_sums(maps, images, rows, columns), weight.flatten(1))


def _taps_at(maps: Tensor, points: Tensor, images: Tensor) -> tuple[Tensor, Tensor]:
    """(n, 9 * C) what each tap of the kernel reads at the points, and their (n, 1) whole weight."""
    height, width = maps.shape[2:]
    axes = []
    for position, extent in zip(points.T, (width, height), strict=True):
        cells, weights = axis_taps(position, position, torch.full_like(images, extent), 1, 1)
        cells = cells + torch.arange(-1, 2)[:, None]
        axes.append((cells.clamp(0, extent - 1), weights * ((cells >= 0) & (cells < extent))))
    (x, x_weights), (y, y_weights) = axes
    y = (images[:, None, None] * height + y) * width
    rows = y[:, :, None, :, None] + x[:, None, :, None, :]
    weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None, :]
    table = maps.permute(0, 2, 3, 1).flatten(0, 2)
    taps = F.embedding_bag(
        rows.view(-1, 4), table, per_sample_weights=weights.view(-1, 4), mode='sum'
    )
    return taps.view(len(points), 9 * maps.shape[1]), weights[:, 1, 1].sum((1, 2))[:, None]


def _tap_weights(spans: Tensor, extent: int) -> Tensor:
    """(n, 3, extent): RoIAlign's weights along one axis, as each tap of the kernel sees them."""
    extents = torch.full((len(spans),), extent)
    cells, weights = axis_taps(spans[:, 0], spans[:, 1], extents, 1, _SAMPLES)
    padded = spans.new_zeros(len(spans), extent + 2).scatter_add_(1, cells[:, 0] + 1, weights[:, 0])
    return padded.unfold(1, extent, 1).flip(1)


def _coarsen(weights: Tensor, extent: int) -> Tensor:
    """Move weights on a map that was enlarged by repeating cells back to its source."""
    source = F.interpolate(torch.arange(float(extent))[None, None], weights.shape[2])[0, 0].long()
    return weights.new_zeros(*weights.shape[:2], extent).index_add_(2, source, weights)
