"""What a data set holds, and what is wrong with it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import DataSource, Record, Split
from mmdet_omdet.formats.annotations import listed
from mmdet_omdet.formats.box_sizes import size_histogram
from mmdet_omdet.formats.images.jpeg import find_damage
from mmdet_omdet.formats.split_names import differ, role_of
from mmdet_omdet.progress import progress
from mmdet_omdet.storage.digest import read_digest


@dataclass
class SplitSummary:
    """``boxes``, ``classes`` and ``sizes`` count the boxes that are trained on."""

    images: int
    boxes: int
    ignored: int
    dropped: int
    classes: dict[str, int]
    sizes: dict[str, int]


@dataclass
class Inspection:
    """``use`` says which images training and evaluation will take, if they can take any."""

    splits: dict[str, SplitSummary]
    problems: list[str]
    use: str | None


def inspect(source: DataSource, decode: bool = False) -> Inspection:
    """Read every split, count what it holds, and gather its problems.

    Args:
        decode: Look for damaged pixel data in splits of any size.
    """
    splits = [source.read_leniently(name) for name in source.splits]
    problems = [*source.notes]
    problems += [f'{split.name}: {problem}' for split in splits for problem in split.problems]
    for split in splits if decode else ():
        found = find_damage(list(dict.fromkeys(r.image for r in split.records)), math.inf)
        problems += [f'{split.name}: {new}' for new in found if new not in split.problems]
    problems += _identical_images(splits)
    use = None
    if not any(split.records for split in splits):
        problems.append(
            'No image can be used, so the counts are of the annotations alone. '
            'If the images are kept elsewhere, give their folder with --images.'
        )
    else:
        try:
            parts = source.read_training(), source.read_held_out()
        except UserError as error:
            problems.append(str(error))
        else:
            known = {*source.notes, *(problem for split in splits for problem in split.problems)}
            problems += [problem for problem in parts[0].problems if problem not in known]
            training, held_out = (f'{p.name} ({len(p.records):,} images)' for p in parts)
            use = f'Training and ranking use {training}; {held_out} is held out.'
    return Inspection({split.name: _summarise(split) for split in splits}, problems, use)


def _summarise(split: Split) -> SplitSummary:
    records = split.records or split.left_out
    used = ~_joined((record.ignored for record in records), np.zeros(0, bool))
    labels = _joined((record.labels for record in records), np.zeros(0, np.int64))[used]
    boxes = _joined((record.boxes for record in records), np.zeros((0, 4)))[used]
    per_class = np.bincount(labels, minlength=len(split.classes)).tolist()
    return SplitSummary(
        images=len(records),
        boxes=len(labels),
        ignored=len(used) - len(labels),
        dropped=split.dropped,
        classes=dict(zip(split.classes, per_class, strict=True)),
        sizes=size_histogram(boxes[:, 2:] - boxes[:, :2]),
    )


def _joined(arrays: Iterable[np.ndarray], empty: np.ndarray) -> np.ndarray:
    return np.concatenate([empty, *arrays])


def _identical_images(splits: Sequence[Split]) -> list[str]:
    """Images with the same bytes in two splits that should have none in common."""
    pairs = [pair for pair in combinations(splits, 2) if differ(*(role_of(s.name) for s in pair))]
    # Only files that agree in size and dimensions with one of another split need reading.
    by_look: dict[str, dict[tuple[int, ...], list[str]]] = {}
    for split in {split.name: split for pair in pairs for split in pair}.values():
        looks = by_look[split.name] = {}
        for record in {record.image: record for record in split.records}.values():
            looks.setdefault(_look_of(record), []).append(record.image)
    digests: dict[str, str] = {}
    problems = []
    for first, second in pairs:
        ours, theirs = by_look[first.name], by_look[second.name]
        suspects = [
            [path for look in sorted(ours.keys() & theirs) for path in side[look]]
            for side in (ours, theirs)
        ]
        for path in progress([*{*suspects[0], *suspects[1]} - digests.keys()], 'Comparing images'):
            digests[path] = read_digest(Path(path))
        original = {digests[path]: path for path in suspects[0]}
        twins = [
            f'{Path(original[digests[path]]).name} = {Path(path).name}'
            for path in suspects[1]
            if digests[path] in original
        ]
        if twins:
            what = f'Identical images in {first.name} and {second.name}'
            problems.append(listed(what, twins, len(twins)))
    return problems


def _look_of(record: Record) -> tuple[int, ...]:
    return record.width, record.height, Path(record.image).stat().st_size
