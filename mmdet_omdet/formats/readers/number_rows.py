"""Text files with one row of numbers per object, as YOLO and VisDrone have for each image."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.text_files import read_bytes, read_lines
from mmdet_omdet.progress import progress

_BATCH = 256
# A spreadsheet's errors, such as #DIV/0! and #N/A, are no comments.
_COMMENT = re.compile(r'#(?![A-Z/0]+[!?,;])')
_SPACED_DECIMAL_COMMAS = re.compile(r'[^\s,]+(,\d+)?(\s+[^\s,]+(,\d\S*)?){3,}')


def fields_of(line: str) -> list[str]:
    """Split at semicolons, spaces or commas. With the first two, a comma is a decimal point."""
    line = line.replace('"', '').rstrip(',; \t').lstrip()
    if ';' in line:
        return line.replace(',', '.').split(';')
    if _SPACED_DECIMAL_COMMAS.fullmatch(line):
        return line.replace(',', '.').split()
    return line.split(',') if ',' in line else line.split()


def number(text: str) -> float | None:
    """The finite number that the text spells, if any."""
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def numbers_in(path: str, line: int, fields: Sequence[str]) -> list[float]:
    values = [value for value in map(number, fields) if value is not None]
    if len(values) < len(fields):
        bad = next(field for field in fields if number(field) is None)
        raise UserError(f'{path}, line {line}: {bad[:40]!r} is not a number. Correct that line.')
    return values


def rows_of(path: str) -> Iterator[tuple[int, list[float]]]:
    """Each row with its line number. Comments, and a title or header above, are passed over."""
    headings: list[tuple[int, list[str]]] = []
    has_rows = False
    for line, text in read_lines(path):
        fields = fields_of(text)
        if not fields or _COMMENT.match(text):
            continue
        if not has_rows and len(headings) < 4 and _is_heading(fields):
            headings.append((line, fields))
            continue
        has_rows = True
        yield line, numbers_in(path, line, fields)
    # Words with neither rows nor column names below them are no title, but a damaged file.
    if headings and not has_rows and len(headings[-1][1]) < 5:
        numbers_in(path, *headings[0])


def _is_heading(fields: list[str]) -> bool:
    is_number = [number(field) is not None for field in fields]
    return not is_number[0] and sum(is_number) < 3 and '\0' not in fields[0]


def read_table(
    paths: Sequence[str], width: int, reshape: Callable[[list[float]], Sequence[float] | str]
) -> tuple[np.ndarray, np.ndarray]:
    """All rows of all files as (n, width), and the index of each row's file.

    ``reshape`` turns a row of another length into one of ``width``, or says what is wrong with it.
    """
    tables, counts = [np.empty((0, width))], []
    with progress(None, 'Reading labels', total=len(paths), unit='file') as bar:
        for start in range(0, len(paths), _BATCH):
            batch = paths[start : start + _BATCH]
            table, lengths = _read_clean(batch, width) or _read_any(batch, width, reshape)
            tables.append(table)
            counts += lengths
            bar.update(len(batch))
    return np.concatenate(tables), np.repeat(np.arange(len(paths)), counts)


def _read_clean(paths: Sequence[str], width: int) -> tuple[np.ndarray, list[int]] | None:
    """Parse many files in one call, if all have nothing but full rows."""
    files = [read_bytes(path).strip().splitlines() for path in paths]
    lines = [line for file in files for line in file]
    if not lines:
        return None
    try:
        delimiter = ',' if b',' in lines[0] else None
        table = np.loadtxt(lines, comments=None, delimiter=delimiter, ndmin=2)
    except ValueError:
        return None
    is_clean = table.shape == (len(lines), width) and np.isfinite(table).all()
    return (table, [*map(len, files)]) if is_clean else None


def _read_any(
    paths: Sequence[str], width: int, reshape: Callable[[list[float]], Sequence[float] | str]
) -> tuple[np.ndarray, list[int]]:
    values: list[float] = []
    counts = []
    for path in paths:
        before = len(values)
        for line, row in rows_of(path):
            shaped = row if len(row) == width else reshape(row)
            if isinstance(shaped, str):
                raise UserError(f'{path}, line {line}: {shaped}')
            values += shaped
        counts.append((len(values) - before) // width)
    return np.reshape(values, (-1, width)), counts


def refuse_rows(
    wrong: np.ndarray, paths: Sequence[str], files: np.ndarray, cause: Callable[[int], str]
) -> None:
    """Raise an error for the first row of ``read_table`` that is wrong, with its file and line."""
    if wrong.any():
        row = int(wrong.argmax())
        path = paths[files[row]]
        line, _ = next(islice(rows_of(path), row - int(np.searchsorted(files, files[row])), None))
        raise UserError(f'{path}, line {line}: {cause(row)}')


def first_row(folder: str, names: Sequence[str]) -> list[float] | None:
    """A row by which to recognise the format of a folder's files."""
    for name in names[:: max(1, len(names) // 50)]:
        try:
            _, row = next(rows_of(f'{folder}/{name}'))
        except (UserError, StopIteration):
            continue
        if len(row) >= 5:
            return row
    return None
