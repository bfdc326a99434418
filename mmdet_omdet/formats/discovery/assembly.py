"""Hold a reader's annotations against the image files, and make the records."""

import os
from collections import Counter

import numpy as np

from mmdet_omdet.formats.annotations import Annotations, ImageEntry, listed, tidy
from mmdet_omdet.formats.discovery.dont_care import without_dont_care
from mmdet_omdet.formats.images.checks import read_headers
from mmdet_omdet.formats.images.frames import reframe
from mmdet_omdet.formats.images.headers import Header
from mmdet_omdet.formats.images.jpeg import find_damage
from mmdet_omdet.formats.images.remarks import as_problems
from mmdet_omdet.formats.records import Record, Split
from mmdet_omdet.formats.split_names import differ, is_split_name, role_of

_NO_HEADER = Header(0, 0)
_LARGEST = 1e9


def assemble(name: str, annotations: Annotations) -> Split:
    """Check the images, fit and clip the boxes to them, and name all that had to be left out."""
    annotations = without_dont_care(annotations)
    entries = annotations.images
    problems = list(annotations.problems)
    stored = _check_images(entries, problems)
    problems += _doubtful_matches(name, entries)
    usable = stored[:, 0] > 0
    upright = np.where(stored[:, 2:] >= 5, stored[:, 1::-1], stored[:, :2]).astype(np.float64)
    declared = _bounded(np.array([(entry.width, entry.height) for entry in entries]).reshape(-1, 2))
    sizes = np.where(usable[:, None], upright, declared)

    order = np.argsort(annotations.owners, kind='stable')
    owners, boxes = annotations.owners[order], _bounded(annotations.boxes[order])
    boxes[~np.isfinite(annotations.boxes).all(1)[order]] = 0
    # Some tools write the corners in the order in which they were dragged.
    dragged = (boxes[:, 0] > boxes[:, 2]) | (boxes[:, 1] > boxes[:, 3])
    boxes[dragged] = np.sort(boxes[dragged].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    areas = np.zeros(len(order)) if annotations.areas is None else annotations.areas[order]
    areas = np.nan_to_num(areas).clip(0, _LARGEST)
    if annotations.relative:
        sizes[~usable] = 1000
        # Six decimals of a fraction leave an error that would push a box off its whole pixel.
        boxes = (boxes * np.tile(sizes, 2)[owners]).round(2)
    else:
        starts = np.searchsorted(owners, np.arange(len(entries) + 1))
        moved = reframe(boxes, areas, starts, declared, upright, stored[:, 2])
        usable[moved.unclear] = False
        for images, what in (
            (moved.scaled, 'Images resized since labelling, whose boxes were scaled with them'),
            (moved.turned, 'Images labelled before their EXIF rotation, whose boxes were turned'),
            (moved.kept, 'Images with a wrong size in the annotations, whose boxes were kept'),
            (
                moved.unclear,
                'Images left out until their size in the annotations is corrected, as it has '
                'another shape and the boxes could belong to either',
            ),
        ):
            if images:
                problems.append(listed(what, [_shown(entries[i]) for i in sorted(images)]))

    limits = np.tile(np.where(sizes > 0, sizes, _LARGEST), 2).astype(np.float32)
    boxes = np.minimum(boxes.astype(np.float32).clip(0), limits[owners])
    extents = boxes[:, 2:] - boxes[:, :2]
    has_area = (extents[:, 0] > 0) & (extents[:, 1] > 0)
    areas = np.where(areas > 0, areas, extents[:, 0] * extents[:, 1]).astype(np.float32)
    flat = owners[~has_area].tolist()
    if flat:
        what = 'Boxes without area inside their image, left out'
        problems.append(listed(what, [_shown(entries[i]) for i in flat], len(flat)))

    starts = np.searchsorted(owners[has_area], np.arange(len(entries) + 1))
    records = _records(
        annotations, order[has_area], boxes[has_area], areas[has_area], starts, sizes
    )
    if annotations.mentions is None:
        problems += _near_twins(annotations.classes)
    return Split(
        name,
        annotations.classes,
        [record for record, keep in zip(records, usable.tolist(), strict=True) if keep],
        dropped=len(flat),
        problems=problems,
        frequency=annotations.frequency,
        rules=annotations.rules,
        left_out=[records[i] for i in np.flatnonzero(~usable)],
    )


def _bounded(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values.astype(np.float64), copy=False).clip(-_LARGEST, _LARGEST)


def _shown(entry: ImageEntry) -> str:
    return os.path.basename(entry.path) if entry.path else entry.name


def _check_images(entries: list[ImageEntry], problems: list[str]) -> np.ndarray:
    """(images, 3): the stored width and height, 0 for an unusable image, and the orientation."""
    paths = list(dict.fromkeys(entry.path for entry in entries if entry.path))
    header_of = dict(zip(paths, read_headers(paths), strict=True))
    if missing := [entry.name for entry in entries if not entry.path]:
        problems.append(listed('Missing images, left out', missing))
    corrupt = {path: reason for path, reason in header_of.items() if isinstance(reason, str)}
    if corrupt:
        names = [f'{path} ({reason})' for path, reason in corrupt.items()]
        problems.append(listed('Corrupt or unreadable images, left out', names))
        header_of.update(dict.fromkeys(corrupt, _NO_HEADER))
    problems += find_damage([path for path in paths if path not in corrupt])
    headers = [header_of[entry.path] if entry.path else _NO_HEADER for entry in entries]
    problems += as_problems(header.remark for header in headers if isinstance(header, Header))
    return np.array([header[:3] for header in headers], np.int64).reshape(-1, 3)


def _doubtful_matches(split: str, entries: list[ImageEntry]) -> list[str]:
    problems = []
    uses = Counter(entry.path for entry in entries if entry.caption is None)
    if repeated := [os.path.basename(path) for path, count in uses.items() if path and count > 1]:
        problems.append(listed('Images that are listed more than once', repeated))
    role = role_of(split)
    samples = {entry.path.rpartition(os.sep)[0]: entry.name for entry in entries if entry.path}
    for folder, written in samples.items() if role else ():
        name = os.path.basename(folder)
        if is_split_name(name) and name not in written and differ(role, role_of(name)):
            problems.append(
                f'Images of {split} were found in {folder}. Check that they are its own.'
            )
    return problems


def _records(
    annotations: Annotations,
    rows: np.ndarray,
    boxes: np.ndarray,
    areas: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
) -> list[Record]:
    """The records' arrays are views into one array per field, which keeps them small."""
    labels = annotations.labels[rows].astype(np.int64)
    crowd, ignored = (
        np.zeros(len(rows), bool) if flags is None else flags[rows]
        for flags in (annotations.crowd, annotations.ignored)
    )
    ignored |= crowd
    mentions = None if annotations.mentions is None else annotations.mentions[rows]
    spans = map(slice, starts[:-1].tolist(), starts[1:].tolist())
    whole = sizes.astype(np.int64).tolist()
    return [
        Record(
            entry.path or entry.name,
            width,
            height,
            boxes[span],
            labels[span],
            ignored[span],
            crowd[span],
            areas[span],
            entry.negatives,
            entry.not_exhaustive,
            entry.caption and tidy(entry.caption),
            None if mentions is None else mentions[span],
            entry.window,
        )
        for entry, (width, height), span in zip(annotations.images, whole, spans, strict=True)
    ]


def _near_twins(classes: tuple[str, ...]) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for name in classes:
        spellings.setdefault(name.casefold(), []).append(name)
    twins = [' and '.join(names) for names in spellings.values() if len(names) > 1]
    return [listed('Classes that differ only in case, kept apart', twins)] if twins else []
