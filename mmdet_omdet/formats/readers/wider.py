"""The text files of WIDER FACE and of the WIDER Pedestrian challenges."""

import os
import re
from itertools import islice

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import Annotations, Collector, ImageEntry, Layout, corners
from mmdet_omdet.formats.folders import IMAGE, kind_of, paths_in
from mmdet_omdet.formats.readers.number_rows import fields_of, numbers_in
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.text_files import MAX_LIST_FILE, read_lines

_FACES = re.compile(r'.*_bbx_gt\.txt')
_PEDESTRIANS = re.compile(r'(train|val)_bbox\.txt')
_INVALID = 7


def _named(place: Place, pattern: re.Pattern[str]) -> list[str]:
    listing = place.files('txt')
    return paths_in({folder: [*filter(pattern.fullmatch, n)] for folder, n in listing.items()})


def find_faces(place: Place) -> Layout | None:
    return place.layout_of_files('wider_face', _named(place, _FACES), _read_faces)


def find_pedestrians(place: Place) -> Layout | None:
    return place.layout_of_files('wider_pedestrian', _named(place, _PEDESTRIANS), _read_pedestrians)


def _read_faces(paths: list[str]) -> Annotations:
    """Each image is its path, a count, and that many rows of x, y, w, h and six flags."""
    collector = Collector()
    for path in paths:
        lines = iter(read_lines(path, MAX_LIST_FILE))
        count = None
        for line, text in lines:
            if kind_of(text) != IMAGE:
                # An image without faces still has a row, of zeros.
                if count == 0 and not any(numbers_in(path, line, fields_of(text))):
                    continue
                raise UserError(
                    f"{path}, line {line}: expected an image's path. Check the count above it."
                )
            collector.images.append(ImageEntry(text))
            line, text = next(lines, (line + 1, ''))
            if not re.fullmatch(r'\d{1,9}', text):
                raise UserError(f'{path}, line {line}: expected the number of faces. Add it.')
            count = int(text)
            rows = [numbers_in(path, at, fields_of(row)) for at, row in islice(lines, count)]
            if len(rows) < count or any(len(row) < 4 for row in rows):
                raise UserError(
                    f'{path}, line {line}: {count} rows of x, y, width and height should follow. '
                    'Correct them, or download the file again.'
                )
            for row in rows:
                collector.add_box(corners(row), 'face', any(row[_INVALID : _INVALID + 1]))
    return collector.finish(['face'])


def _read_pedestrians(paths: list[str]) -> Annotations:
    """SPLIT_bbox.txt and SPLIT_ignore.txt have a line per image: its name, then x, y, w, h, ..."""
    collector = Collector()
    for path in paths:
        people = _boxes_by_image(path)
        others = [path.removesuffix('bbox.txt') + kind for kind in ('ignore.txt', 'list.txt')]
        regions, every = (_boxes_by_image(p) if os.path.isfile(p) else {} for p in others)
        for name in sorted({*people, *regions, *every}):
            collector.images.append(ImageEntry(name))
            for box in people.get(name, ()):
                collector.add_box(corners(box), 'pedestrian')
            for box in regions.get(name, ()):
                collector.add_box(corners(box), None, crowd=True)
    return collector.finish(['pedestrian'])


def _boxes_by_image(path: str) -> dict[str, list[list[float]]]:
    boxes: dict[str, list[list[float]]] = {}
    for line, text in read_lines(path, MAX_LIST_FILE):
        name, *fields = text.split()
        values = numbers_in(path, line, fields)
        if len(values) % 4:
            raise UserError(
                f'{path}, line {line}: {len(values)} numbers, where each box has x, y, width and '
                'height. Correct that line.'
            )
        boxes.setdefault(name, []).extend(values[i : i + 4] for i in range(0, len(values), 4))
    return boxes
