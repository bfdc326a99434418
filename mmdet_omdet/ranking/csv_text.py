"""Tables whose names stay text in a spreadsheet."""

import csv
import io
from collections.abc import Iterable


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = io.StringIO()
    csv.writer(text, lineterminator='\n').writerows(
        [f"'{cell}" if _looks_like_formula(cell) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def _looks_like_formula(cell: object) -> bool:
    return isinstance(cell, str) and cell.lstrip().startswith(('=', '+', '-', '@'))
