"""Read a CSV of models and the mAP that each reached after fine-tuning."""

import csv
import io
import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.text_files import read_text
from mmdet_omdet.progress import note

MOST_BYTES = 1 << 20
DELIMITERS = ',;\t|'
# Headers, in lower case without punctuation, in order of preference.
MODEL_HEADERS = ('model', 'modelname', 'name', 'detector', 'models')
MAP_HEADERS = ('map', 'finetunedmap', 'cocobboxmap', 'bboxmap', 'boxap', 'map5095', 'ap', 'map50')
NO_VALUE = ('', '-', '–', '—', 'na', 'n/a', '#n/a', 'nan', 'null', 'none')
NUMBER = re.compile(r'\+?(?P<number>(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?)\s*(?P<percent>%?)', re.I)

Row = tuple[int, list[str]]


@dataclass(frozen=True)
class _Table:
    rows: list[Row]
    model_column: int = 0
    map_column: int = 1
    width: int = 2
    percent: bool = False


@dataclass(frozen=True)
class _Result:
    line: int
    value: float
    percent: bool


def read_truth(path: Path, zoo_names: list[str]) -> dict[str, float]:
    """The mAP in 0..1 of each model of the zoo that has one, under the zoo's spelling."""
    table = _table(path)
    results: dict[str, _Result] = {}
    unknown = []
    # Our own tables put an apostrophe before a name that looks like a formula.
    forms = ("'{}".format, str.casefold, str)
    spelling = {form(name): name for form in forms for name in zoo_names}
    for line, cells in table.rows:
        written, text = (_cell(cells, index) for index in (table.model_column, table.map_column))
        name = spelling.get(written, spelling.get(written.casefold()))
        if name is None:
            # Totals, footnotes and models of another zoo are no mistake, but a misspelling is.
            nearest = get_close_matches(written, zoo_names, n=1)
            unknown.append(f'{written!r}' + (f' (did you mean {nearest[0]!r}?)' if nearest else ''))
            continue
        if len(cells) > table.width:
            raise UserError(
                f'{path}, line {line}: {len(cells)} values in a table of {table.width} columns. '
                'If a comma is a decimal mark, write a point or put the number in quotes'
            )
        if text.casefold() in NO_VALUE:
            continue
        result = _result(path, line, text, table.percent)
        earlier = results.setdefault(name, result)
        if earlier.value != result.value:
            raise UserError(
                f'{path}, line {line}: {name!r} already has another mAP on line {earlier.line}; '
                'keep one row per model'
            )
    if unknown:
        note(f'{path}: not in the zoo, so left out: {", ".join(unknown)}')
    return _as_fractions(path, results)


def _table(path: Path) -> _Table:
    text = read_text(path, MOST_BYTES)
    try:
        readings = [_rows(text, delimiter) for delimiter in DELIMITERS]
    except csv.Error as error:
        raise UserError(f'{path} is not a CSV file ({error}); save it as "CSV UTF-8"') from error

    for rows in readings:
        for position, (_, cells) in enumerate(rows):
            headers = [re.sub(r'[\W_]', '', cell.casefold()) for cell in cells]
            model = next((headers.index(h) for h in MODEL_HEADERS if h in headers), None)
            score = next((headers.index(h) for h in MAP_HEADERS if h in headers), None)
            if model is not None and score is not None:
                body = [row for row in rows[position + 1 :] if row[1] != cells]
                return _Table(body, model, score, len(cells), '%' in cells[score])
    # Without a header. Commas come last, since they also split "name;0,45" in two.
    for rows in reversed(readings):
        if rows and all(len(cells) == 2 and NUMBER.fullmatch(cells[1]) for _, cells in rows):
            return _Table(rows)
    raise UserError(f'{path} has no row that names the columns "model" and "mAP"; add one on top')


def _rows(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=''), delimiter=delimiter, skipinitialspace=True)
    rows = []
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append((reader.line_num, cells))
    return rows


def _cell(cells: list[str], index: int) -> str:
    return cells[index] if index < len(cells) else ''


def _result(path: Path, line: int, text: str, percent: bool) -> _Result:
    match = NUMBER.fullmatch(text)
    if match is None or (value := float(match['number'].replace(',', '.'))) > 100:
        raise UserError(f'{path}, line {line}: {text!r} is no mAP; write it as 0.452 or 45.2')
    return _Result(line, value, percent or bool(match['percent']))


def _as_fractions(path: Path, results: dict[str, _Result]) -> dict[str, float]:
    in_percent = next((r for r in results.values() if r.percent or r.value > 1), None)
    if in_percent is None:
        return {name: result.value for name, result in results.items()}
    for result in results.values():
        if not result.percent and 0 < result.value < 1:
            raise UserError(
                f'{path}, line {result.line}: {result.value:g} may be a fraction, but line '
                f'{in_percent.line} is in per cent. Use one scale; if all are per cent, name the '
                'column "mAP %"'
            )
    return {name: round(result.value / 100, 12) for name, result in results.items()}
