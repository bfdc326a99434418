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
from mmdet_omdet.formats.discovery.near_duplicates import near_duplicates
from mmdet_omdet.formats.images.jpeg import find_damage
from mmdet_omdet.formats.images.slivers import TOO_NARROW, is_sliver
from mmdet_omdet.formats.split_names import differ, role_of
from mmdet_omdet.progress import progress
from mmdet_omdet.storage.digest import read_digest

# Up to here, comparing all images takes about half a minute of one core.
QUICK_IMAGES, QUICK_BYTES = 20_000, 2 << 30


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
        decode: Look for damaged pixel data and near-duplicates in splits of any size.
    """
    splits = [source.read_leniently(name) for name in source.splits]
    problems = [*source.notes]
    problems += _problems_of(splits)
    for split in splits if decode else ():
        found = find_damage(list(dict.fromkeys(r.image for r in split.records)), math.inf)
        problems += [f'{split.name}: {new}' for new in found if new not in split.problems]
    problems += _shared_images(splits, decode)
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
            use = _use_of(*parts)
    return Inspection({split.name: _summarise(split) for split in splits}, problems, use)


def _problems_of(splits: Sequence[Split]) -> list[str]:
    """Each problem once, after the names of the splits that have it."""
    owners: dict[str, list[str]] = {}
    for split in splits:
        slivers = [Path(r.image).name for r in split.records if is_sliver(r.width, r.height)]
        for problem in split.problems + ([listed(TOO_NARROW, slivers)] if slivers else []):
            owners.setdefault(problem, []).append(split.name)
    return [f'{", ".join(names)}: {problem}' for problem, names in owners.items()]


def _use_of(training: Split, held_out: Split) -> str:
    parts = training, held_out
    counts = [sum(not is_sliver(r.width, r.height) for r in part.records) for part in parts]
    if not all(counts):
        return f'Training cannot start: no image of {parts[counts.index(0)].name} can be used.'
    first, second = (f'{p.name} ({n:,} images)' for p, n in zip(parts, counts, strict=True))
    return f'Training and ranking use {first}; {second} is held out.'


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


def _shared_images(splits: Sequence[Split], decode: bool) -> list[str]:
    """Copies and near-duplicates in two splits that should have none in common."""
    if {'train', 'val'} <= {role_of(split.name) for split in splits}:
        splits = [split for split in splits if role_of(split.name) != 'trainval']
    ordered = sorted(splits, key=lambda split: 'train' not in (role_of(split.name) or ''))
    pairs = [
        (first, second)
        for first, second in combinations(ordered, 2)
        if first.records and second.records and differ(role_of(first.name), role_of(second.name))
    ]
    records = {record.image: record for pair in pairs for one in pair for record in one.records}
    looks = {image: _look_of(record) for image, record in records.items()}
    is_quick = (
        len(looks) <= QUICK_IMAGES and sum(look[-1] for look in looks.values()) <= QUICK_BYTES
    )
    problems = []
    for first, second in pairs:
        twins = _identical_images(first, second, looks)
        if twins:
            names = [f'{Path(old).name} = {Path(new).name}' for new, old in twins.items()]
            what = f'Identical images in {first.name} and {second.name}'
            problems.append(listed(what, names, len(names)))
        near = near_duplicates(first, second, by_content=decode or is_quick)
        if names := [f'{Path(near[i]).name} ~ {Path(i).name}' for i in near if i not in twins]:
            what = f'Images of {second.name} with a near-duplicate in {first.name}'
            problems.append(listed(what, names, len(names)))
    if not (decode or is_quick):
        problems.append(
            'The splits are large, so near-duplicates were looked for by name only. '
            '--decode compares the pictures too.'
        )
    return problems


def _identical_images(
    first: Split, second: Split, looks: dict[str, tuple[int, ...]]
) -> dict[str, str]:
    """For each image of ``second``, the one of ``first`` that has the same bytes."""
    sides = [dict.fromkeys(record.image for record in split.records) for split in (first, second)]
    # Only files that agree in size and dimensions with one of the other split need reading.
    shared = {looks[image] for image in sides[0]} & {looks[image] for image in sides[1]}
    ours, theirs = ([image for image in side if looks[image] in shared] for side in sides)
    digests = {i: read_digest(Path(i)) for i in progress({*ours, *theirs}, 'Comparing files')}
    original = {digests[image]: image for image in ours}
    return {image: original[digests[image]] for image in theirs if digests[image] in original}


def _look_of(record: Record) -> tuple[int, ...]:
    return record.width, record.height, Path(record.image).stat().st_size
