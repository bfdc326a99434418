"""YOLO label files: a class number and a box or polygon, in fractions of the image, per row."""

from functools import partial

import numpy as np

from mmdet_omdet.formats.annotations import Annotations, ImageEntry
from mmdet_omdet.formats.readers.number_rows import read_table, refuse_rows
from mmdet_omdet.formats.readers.shapes import around_points
from mmdet_omdet.formats.readers.yolo_config import YoloConfig
from mmdet_omdet.formats.readers.yolo_keypoints import is_flagged

# Boxes may leave the image, but a number beyond this is in pixels.
LARGEST_FRACTION = 2


def read_rows(
    paths: list[str], config: YoloConfig | None, has_keypoints: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(n, 5) class, centre and size, and the index of each row's file."""
    table, files = read_table(paths, 5, partial(_reshape, has_keypoints))
    numbers = table[:, 0]
    if config:
        unknown = ~np.isin(numbers, list(config.names))
        known = f'{config.file} names {min(config.names)} to '
        known += f'{max(config.names)}. Add its name there, or correct the line'
    else:
        unknown = (numbers < 0) | (numbers % 1 > 0) | (numbers > 1e9)
        known = 'classes are counted 0, 1, 2. Correct the line'
    refuse_rows(unknown, paths, files, lambda row: f'the class is {numbers[row]:g}, but {known}.')
    refuse_rows(
        np.abs(table[:, 1:]).max(1) > LARGEST_FRACTION,
        paths,
        files,
        lambda _: "the box seems to be in pixels. YOLO's are fractions of the image's size.",
    )
    return table, files


def read(
    pairs: list[tuple[ImageEntry, str | None]],
    config: YoloConfig | None,
    names: dict[int, str],
    has_keypoints: bool,
) -> Annotations:
    """Images, each with its label file if it has one."""
    labelled = [(i, path) for i, (_, path) in enumerate(pairs) if path]
    table, files = read_rows([path for _, path in labelled], config, has_keypoints)
    names = dict(sorted(names.items()))
    classes = tuple(dict.fromkeys(names.values()))
    label_of = {name: label for label, name in enumerate(classes)}
    labels = np.array([label_of[name] for name in names.values()], np.int64)
    centres, halves = table[:, 1:3], table[:, 3:] / 2
    return Annotations(
        classes,
        [ImageEntry(entry.name, entry.path) for entry, _ in pairs],
        np.array([i for i, _ in labelled], np.int64)[files],
        np.hstack([centres - halves, centres + halves]),
        labels[np.searchsorted(list(names), table[:, 0])],
        relative=True,
    )


def _reshape(has_keypoints: bool, row: list[float]) -> list[float] | str:
    # A sixth number is a confidence or a track.
    if len(row) == 6 or (len(row) > 5 and (has_keypoints or is_flagged(row))):
        return row[:5]
    if len(row) < 5 or len(row) % 2 == 0:
        return (
            f'{len(row)} numbers, where YOLO has a class and then centre x, centre y, width and '
            'height, or the points of a polygon. Correct that line.'
        )
    x1, y1, x2, y2 = around_points(row[1::2], row[2::2])
    return [row[0], (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]
