"""Weighted sums over a feature map whose weights are a row weight times a column weight."""

import torch
from torch import Tensor
from torch.nn import functional as F


def separable_sums(maps: Tensor, image_index: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """``einsum('nay,nbx,ncyx->nabc', rows, columns, maps[image_index])`` in float32.

    Only cells with a weight are read, so the cost follows the area of the boxes, not of the map.

    Args:
        maps: (B, C, H, W), best channels-last.
        image_index: (n,).
        rows: (n, a, H), mostly zero.
        columns: (n, b, W), mostly zero.
    """
    _, channels, height, width = maps.shape
    table = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    used_rows, used_columns = rows.any(1), columns.any(1)
    row_box, y = used_rows.nonzero(as_tuple=True)
    column_box, x = used_columns.nonzero(as_tuple=True)

    # A line is one row of one box. List the cells of all lines, line after line.
    column_counts = used_columns.sum(1)
    lengths = column_counts[row_box]
    line_starts = _starts(lengths)
    line = torch.repeat_interleave(lengths)
    column = torch.arange(len(line), device=line.device)
    column += (_starts(column_counts)[row_box] - line_starts)[line]
    cells = ((image_index[row_box] * height + y) * width)[line] + x[column]
    if table.dtype != torch.float32:
        used_cells, cells = cells.unique(return_inverse=True)
        table = table[used_cells].float()

    lines = _sums(table, cells, line_starts, columns[column_box, :, x][column])
    every_line = torch.arange(len(y), device=y.device)
    sums = _sums(lines.flatten(1), every_line, _starts(used_rows.sum(1)), rows[row_box, :, y])
    return sums.unflatten(2, (columns.shape[1], channels))


def _starts(counts: Tensor) -> Tensor:
    return counts.cumsum(0) - counts


def _sums(table: Tensor, indices: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    """(bags, k, C): each bag of table rows, summed under each of the k columns of ``weights``."""
    sums = [
        F.embedding_bag(indices, table, starts, mode='sum', per_sample_weights=weight)
        for weight in weights.T.contiguous()
    ]
    return torch.stack(sums, 1)
