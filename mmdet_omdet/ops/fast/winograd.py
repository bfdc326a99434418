"""3x3 convolution in float32 on a CPU, with a quarter of the products: Winograd's F(4x4, 3x3).

Each 6x6 tile of the input and each kernel become 36 coefficients, which meet in 36 matrix products
(Lavin and Gray, 2016). The transforms to and from the coefficients are sparse sums of rows of the
channels-last maps, so one ``embedding_bag`` each also does the tiling, padding and cropping.
The rounding error is about 1e-5 of the largest value nearby.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional as F

# The coefficients of this many tiles stay in the cache between the steps.
TILES_AT_ONCE = 384
KERNEL_VALUES_AT_ONCE = 36 * 256**2


def _on_both_axes(*rows: tuple[float, ...]) -> np.ndarray:
    return np.kron(rows, rows).astype(np.float32)


# Polynomials are evaluated at 0, 1, -1, 2, -2 and infinity.
_FROM_TILE = _on_both_axes(
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_FROM_KERNEL = torch.from_numpy(
    _on_both_axes((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24)) / 24**2
)
_TO_OUTPUT = _on_both_axes(
    (1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1)
)
_IN_EVERY_OUTPUT = 7  # the coefficient at (1, 1), to which a bias can be added


def convolve(maps: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """``conv2d(maps, weight, bias, padding=1)``, channels-last."""
    cells, taps = _cells(maps), _taps(weight)
    shape = (len(maps), len(weight), *maps.shape[2:])
    result = torch.empty(
        shape, dtype=maps.dtype, device=maps.device, memory_format=torch.channels_last
    )
    for read, written, tiling in _pieces(maps):
        tiles = tiling.tiles(cells[read])
        products = tiles.new_empty(*tiles.shape[:2], len(weight))
        for some in _few_coefficients(weight):
            torch.bmm(tiles[some], (_FROM_KERNEL[some] @ taps).permute(1, 2, 0), out=products[some])
        if bias is not None:
            products[_IN_EVERY_OUTPUT] += bias.detach()
        _cells(result)[written] = tiling.to_output(products.flatten(0, 1))
    return result


def gradients(
    gradient: Tensor, maps: Tensor, weight: Tensor, needed: tuple[bool, ...]
) -> tuple[Tensor | None, ...]:
    """Those of the maps, the weight and the bias that are ``needed``: each step, transposed."""
    cells, given, taps = _cells(maps), _cells(gradient), _taps(weight)
    of_cells = torch.zeros_like(cells) if needed[0] else None
    of_taps = torch.zeros_like(taps) if needed[1] else None
    for read, written, tiling in _pieces(maps):
        of_products = tiling.to_output.transposed(given[written]).unflatten(0, (36, -1))
        if of_cells is not None:
            of_tiles = cells.new_empty(of_products.shape[1], 36, cells.shape[1])
            for some in _few_coefficients(weight):
                kernels = (_FROM_KERNEL[some] @ taps).transpose(0, 1)
                torch.bmm(of_products[some], kernels, out=of_tiles[:, some].transpose(0, 1))
            of_cells[read] += tiling.to_tiles.transposed(of_tiles.flatten(0, 1))
        if of_taps is not None:
            tiles = tiling.tiles(cells[read])
            for some in _few_coefficients(weight):
                of_kernels = torch.bmm(of_products[some].transpose(1, 2), tiles[some])
                back = _FROM_KERNEL[some].T.expand(len(weight), -1, -1)
                of_taps.baddbmm_(back, of_kernels.transpose(0, 1))
    return (
        None if of_cells is None else _like(maps, of_cells),
        None if of_taps is None else _like(weight, of_taps),
        given.sum(0) if needed[2] else None,
    )


class _Sums:
    """A sparse matrix with a copy of the (m, n) ``block`` for each tile, at its (tiles, m) rows and
    (tiles, n) columns. Those numbered -1 are left out. Calling it multiplies a table by it."""

    def __init__(self, block: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
        self._parts = block, rows, columns
        order = rows.argsort(None)[(rows < 0).sum() :]
        tile, place = np.divmod(order, len(block))
        indices, values = columns[tile], block[place]
        kept = (indices >= 0) & (values != 0)
        counts = np.bincount(rows.flat[order], kept.sum(1)).astype(np.int32)
        starts = counts.cumsum(dtype=np.int32) - counts
        self._indices, self._values, self._starts = map(
            torch.from_numpy, (indices[kept], values[kept], starts)
        )

    def __call__(self, table: Tensor) -> Tensor:
        return F.embedding_bag(
            self._indices, table, self._starts, mode='sum', per_sample_weights=self._values
        )

    @cached_property
    def transposed(self) -> '_Sums':
        block, rows, columns = self._parts
        return _Sums(block.T, columns, rows)


class _Tiling:
    """The transforms for some output rows of each image, which read the rows ``above`` and
    ``below`` them too: one each, or none at the edge of the image."""

    def __init__(self, images: int, above: int, height: int, below: int, width: int) -> None:
        def numbered(top: int, bottom: int, margin: int) -> np.ndarray:
            """The number of each tile's cells, or -1 in the padding."""
            cells = np.arange(images * (top + height + bottom) * width, dtype=np.int32)
            rim = 0, 0, margin - top, margin - bottom + -height % 4, margin, margin + -width % 4
            grid = cells.reshape(images, -1, width)
            grid = np.pad(grid, np.reshape(rim, (3, 2)), constant_values=-1)
            side = 4 + 2 * margin
            return sliding_window_view(grid, (side, side), (1, 2))[:, ::4, ::4].reshape(-1, side**2)

        read, written = numbered(above, below, 1), numbered(0, 0, 0)
        places = np.arange(read.size, dtype=np.int32)
        self.to_tiles = _Sums(_FROM_TILE, places.reshape(-1, 36), read)
        self.to_output = _Sums(_TO_OUTPUT, written, places.reshape(36, -1).T)

    def tiles(self, cells: Tensor) -> Tensor:
        """(36, tiles, C). In memory a tile's coefficients lie together, as their cells do."""
        return self.to_tiles(cells).unflatten(0, (-1, 36)).transpose(0, 1)


_tiling = lru_cache(32)(_Tiling)


def _pieces(maps: Tensor) -> Iterator[tuple[slice, slice, _Tiling]]:
    """Whole images or bands of one, with the cells that each reads and writes."""
    batch, _, height, width = maps.shape
    band = 4 * max(1, 4 * TILES_AT_ONCE // width)
    step = max(1, band // height)
    for first in range(0, batch, step):
        images = min(step, batch - first)
        for top in range(0, height, band):
            rows = min(band, height - top)
            above, below = int(top > 0), int(top + rows < height)
            start = (first * height + top) * width
            stop = start + images * rows * width
            read = slice(start - above * width, stop + below * width)
            yield read, slice(start, stop), _tiling(images, above, rows, below, width)


def _few_coefficients(weight: Tensor) -> list[slice]:
    """A wide kernel's coefficients are made a few at a time: all would need fresh memory."""
    count = max(1, KERNEL_VALUES_AT_ONCE // weight.shape[:2].numel())
    return [slice(first, first + count) for first in range(0, 36, count)]


def _taps(weight: Tensor) -> Tensor:
    """(outputs, 9, inputs)."""
    return _cells(weight).unflatten(0, (-1, 9))


def _cells(maps: Tensor) -> Tensor:
    return maps.detach().permute(0, 2, 3, 1).contiguous().flatten(0, 2)


def _like(maps: Tensor, cells: Tensor) -> Tensor:
    return cells.reshape(len(maps), *maps.shape[2:], -1).permute(0, 3, 1, 2)
