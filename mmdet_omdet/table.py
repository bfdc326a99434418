"""Align rows of text for a terminal."""

from collections.abc import Container, Sequence

from mmdet_omdet.printable import printable


def aligned(rows: Sequence[Sequence[str]], text_columns: Container[int] = (0,)) -> list[str]:
    """A line for each row. Text stands to the left of its column, and figures to the right."""
    from tabulate import tabulate  # Here, so that --help does not wait for it.

    sides = ['left' if column in text_columns else 'right' for column in range(len(rows[0]))]
    cells = [[printable(cell) for cell in row] for row in rows]
    return tabulate(cells, tablefmt='plain', colalign=sides, disable_numparse=True).splitlines()
