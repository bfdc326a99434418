"""DeepLesion's DL_info.csv: a row per lesion, on 16-bit CT slices."""

import csv
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import Annotations, Collector, ImageEntry, Layout
from mmdet_omdet.formats.folders import paths_in
from mmdet_omdet.formats.readers.number_rows import numbers_in
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.text_files import MAX_LIST_FILE, read_ends, read_lines

TYPES = ('bone', 'abdomen', 'mediastinum', 'liver', 'lung', 'kidney', 'soft tissue', 'pelvis')
UNTYPED = 'lesion'

_HEADER = re.compile('dicom[_ ]windows', re.IGNORECASE)
_SPLITS = {1: 'train', 2: 'val', 3: 'test'}
# How many numbers each column holds.
_COLUMNS = {'bounding_boxes': 4, 'dicom_windows': 2, 'coarse_lesion_type': 1, 'train_val_test': 1}
_ZERO_HOUNSFIELD = 32768


@dataclass
class _Lesion:
    image: str
    corners: list[float]
    window: tuple[float, float]
    type: str
    split: str


def find(place: Place) -> Layout | None:
    tables = (
        p for p in paths_in(place.files('csv')) if _HEADER.search(read_ends(p).decode('latin-1'))
    )
    path = next(tables, None)
    if path is None:
        return None
    lesions = list(_lesions(path))
    present = {lesion.split for lesion in lesions}
    if not present:
        raise UserError(f'{path} has no lesions. Download DL_info.csv again.')
    splits = {n: partial(_read, place, path, lesions, n) for n in _SPLITS.values() if n in present}
    notes = ["Only val and test give the lesions' types, so val is trained on and test held out."]
    return Layout('deeplesion', [path], {**splits}, protocol=('val', 'test'), notes=notes)


def window_of(image: Path) -> tuple[float, float] | None:
    """The window of a key slice that is given by its path, so that it looks as in training."""
    if re.fullmatch(r'\d{6}_\d\d_\d\d', image.absolute().parent.name):
        for folder in list(image.absolute().parents)[1:4]:
            if (table := folder / 'DL_info.csv').is_file():
                return _windows(str(table)).get(f'{image.absolute().parent.name}/{image.name}')
    return None


@lru_cache(maxsize=1)
def _windows(path: str) -> dict[str, tuple[float, float]]:
    return {lesion.image: lesion.window for lesion in reversed(list(_lesions(path)))}


def _read(place: Place, path: str, lesions: list[_Lesion], split: str) -> Annotations:
    by_image: dict[str, list[_Lesion]] = {}
    for lesion in lesions:
        if lesion.split == split:
            by_image.setdefault(lesion.image, []).append(lesion)
    collector = Collector()
    for image, own in sorted(by_image.items()):
        collector.images.append(ImageEntry(image, window=own[0].window))
        for lesion in own:
            collector.add_box(lesion.corners, lesion.type)
    place.locate(collector.images, os.path.dirname(path), None)
    is_typed = any(lesion.type != UNTYPED for own in by_image.values() for lesion in own)
    return collector.finish(TYPES if is_typed else ())


def _lesions(path: str) -> Iterator[_Lesion]:
    for line, row in _rows(path):
        values = {}
        for column, count in _COLUMNS.items():
            text = row.get(column, '').strip(' []')
            fields = text.split(',') if count > 1 else [text.replace(',', '.')]
            if len(fields) != count or not text:
                raise UserError(
                    f'{path}, line {line}: {column} needs {count} value(s). Correct it.'
                )
            values[column] = numbers_in(path, line, fields)
        (low, high), (kind,), (split,) = (values[column] for column in list(_COLUMNS)[1:])
        if low >= high or split not in _SPLITS or kind not in (-1, *range(1, 9)):
            raise UserError(
                f'{path}, line {line}: the window must rise, the type be -1 or 1 to 8, and '
                'Train_Val_Test 1 to 3. Correct that line.'
            )
        yield _Lesion(
            '/'.join(row['file_name'].strip().rsplit('_', 1)),
            [value - 1 for value in values['bounding_boxes']],
            (low + _ZERO_HOUNSFIELD, high + _ZERO_HOUNSFIELD),
            TYPES[int(kind) - 1] if kind > 0 else UNTYPED,
            _SPLITS[int(split)],
        )


def _rows(path: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows below the header, which may have a title above it, by column name."""
    header: list[str] = []
    delimiter = ','
    for line, text in read_lines(path, MAX_LIST_FILE):
        is_header = _HEADER.search(text)
        if is_header:
            delimiter = max(',;\t|', key=text.count)
        try:
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise UserError(f'{path}, line {line}: {error}. Correct that line.') from None
        if is_header:
            header = [cell.strip().lower().replace(' ', '_') for cell in cells]
            if lacking := {'file_name', *_COLUMNS} - set(header):
                raise UserError(f'{path}, line {line}: add the column {min(lacking)}.')
        elif header and any(map(str.strip, cells)) and not text.startswith('#'):
            yield line, {'file_name': '', **dict(zip(header, cells, strict=False))}
