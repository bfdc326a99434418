"""VisDrone-DET: a text file per image, with left, top, width, height, score and category."""

import os
from functools import partial

import numpy as np

from mmdet_omdet.formats.annotations import Annotations, ImageEntry, Layout
from mmdet_omdet.formats.folders import paths_in
from mmdet_omdet.formats.readers.number_rows import first_row, read_table, refuse_rows
from mmdet_omdet.formats.readers.pairing import pair_folders
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.records import ANY_CLASS

# Category 0 is an ignored region, and the toolkit does not score 11, `others`.
CLASSES = (
    'pedestrian',
    'people',
    'bicycle',
    'car',
    'van',
    'truck',
    'tricycle',
    'awning-tricycle',
    'bus',
    'motor',
)


def is_visdrone(row: list[float] | None) -> bool:
    """A YOLO row may have eight numbers too, but they are fractions."""
    return (
        row is not None
        and len(row) == 8
        and all(value % 1 == 0 for value in row[4:6])
        and (max(row[1:4]) > 1)
    )


def find(place: Place) -> Layout | None:
    listing = place.files('txt')
    rows = {folder: first_row(folder, names) for folder, names in listing.items()}
    folders = [folder for folder, row in rows.items() if is_visdrone(row)]
    if not folders:
        return None
    folders += [f for f, row in rows.items() if not row and os.path.basename(f) == 'annotations']
    splits = place.by_split(folders)
    return Layout('visdrone', folders, {n: partial(_read, place, f) for n, f in splits.items()})


def _read(place: Place, folders: list[str]) -> Annotations:
    listing = place.files('txt')
    by_folder = {folder: [ImageEntry(name[:-4]) for name in listing[folder]] for folder in folders}
    folders = pair_folders(place, by_folder)
    entries = [entry for folder in folders for entry in by_folder[folder]]
    paths = paths_in({folder: listing[folder] for folder in folders})
    table, owners = read_table(paths, 8, _reshape)
    category = table[:, 5]
    refuse_rows(
        ~np.isin(category, range(12)),
        paths,
        owners,
        lambda row: f"the category is {category[row]:g}, but VisDrone's are 0 to 11. Correct it.",
    )
    is_class = (category >= 1) & (category <= len(CLASSES))
    return Annotations(
        CLASSES,
        entries,
        owners,
        np.hstack([table[:, :2], table[:, :2] + table[:, 2:4]]),
        np.where(is_class, category - 1, ANY_CLASS),
        ignored=~is_class | (table[:, 4] == 0),
        crowd=category == 0,
        rules='visdrone',
    )


def _reshape(row: list[float]) -> list[float] | str:
    if len(row) in (6, 7):
        return [*row[:6], 0, 0]
    return (
        f'{len(row)} numbers, where VisDrone has left, top, width, height, score, category, '
        'truncation and occlusion. Correct that line.'
    )
