"""DOTA's rows, which Roboflow exports for YOLOv5-OBB: four corners, a class name and a flag."""

import os
from collections.abc import Sequence
from functools import cache, partial

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import Annotations, Collector, ImageEntry, Layout, tidy
from mmdet_omdet.formats.folders import paths_in
from mmdet_omdet.formats.readers.number_rows import numbers_in
from mmdet_omdet.formats.readers.pairing import pair_folders
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.readers.shapes import around_points
from mmdet_omdet.formats.text_files import read_lines

_Object = tuple[Sequence[float], str, bool]


def find(place: Place) -> Layout | None:
    listing = {
        folder: names
        for folder, names in place.files('txt').items()
        if os.path.basename(folder).lower() == 'labeltxt'
    }

    @cache
    def objects() -> dict[str, list[_Object]]:
        """Those of all splits, which share their classes."""
        return {path: _objects(path) for path in paths_in(listing)}

    def read(folders: list[str]) -> Annotations:
        entries = {f: [ImageEntry(name[:-4]) for name in listing[f]] for f in folders}
        collector = Collector()
        for folder in pair_folders(place, entries):
            for entry, name in zip(entries[folder], listing[folder], strict=True):
                collector.images.append(entry)
                for item in objects()[os.path.join(folder, name)]:
                    collector.add_box(*item)
        return collector.finish(sorted({name for own in objects().values() for _, name, _ in own}))

    splits = {name: partial(read, folders) for name, folders in place.by_split([*listing]).items()}
    return Layout('dota', sorted(listing), {**splits}) if listing else None


def _objects(path: str) -> list[_Object]:
    objects: list[_Object] = []
    for line, text in read_lines(path):
        if text.startswith(('imagesource:', 'gsd:')):
            continue
        fields = text.split()
        if len(fields) < 9:
            raise UserError(
                f'{path}, line {line}: expected x and y of four corners, and a class name. '
                'Correct that line.'
            )
        points, words = numbers_in(path, line, fields[:8]), fields[8:]
        flag = words.pop() if len(words) > 1 and words[-1] in ('0', '1', '2') else '0'
        box = around_points(points[::2], points[1::2])
        objects.append((box, tidy(' '.join(words)), flag != '0'))
    return objects
