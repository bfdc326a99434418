"""Read the part of a data set that a source asks for."""

import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, filterfalse
from pathlib import Path

import numpy as np

from mmdet_omdet.datasets.data_use import DataUse
from mmdet_omdet.datasets.opened import opened
from mmdet_omdet.datasets.sides import SIDES, read_side
from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import DataSource
from mmdet_omdet.formats.discovery.dont_care import is_dont_care
from mmdet_omdet.formats.records import ANY_CLASS, Record, Split


def read_source(source: DataUse, data: DataSource | None = None) -> Split:
    """The source's split, with only what it selects. ``data`` is its data set, if that is open."""
    data = data or opened(source)
    if source.split in SIDES:
        return selected(read_side(data, source.split), source)
    whole = source.split == 'all' and len(data.splits) == 1
    return selected(data.read(data.splits[0] if whole else source.split), source)


def selected(split: Split, source: DataUse) -> Split:
    """``split``, with only the classes and images that the source selects."""
    if named := list(dict.fromkeys(chain(source.classes or (), *source.groups.values()))):
        # A detector may have an output for DontCare, which keeps its place and gets no box.
        if unknown := sorted(filterfalse(is_dont_care, set(named) - set(split.classes))):
            raise UserError(f'{source.path} has no class {unknown}. Check "classes" and "groups".')
        split = _with_classes(split, named)
    if source.frequencies is not None:
        wanted = [name for name, rate in split.frequency.items() if rate in source.frequencies]
        split = _with_classes(split, wanted)
    if source.without_coco is not None:
        split = replace(split, records=_outside_coco(split.records, Path(source.without_coco)))
    if source.shots is not None:
        split = replace(split, records=_few_shots(split, source.shots, source.seed))
    return split


def _with_classes(split: Split, classes: Sequence[str]) -> Split:
    new_ids = {name: index for index, name in enumerate(classes)}
    gone = ANY_CLASS - 1
    # The extra last entry is where the label ANY_CLASS, as an index, points.
    renumber = np.array([new_ids.get(name, gone) for name in split.classes] + [ANY_CLASS])

    def kept(ids: Sequence[int]) -> tuple[int, ...]:
        return tuple(label for label in renumber[list(ids)].tolist() if label != gone)

    def narrowed(record: Record) -> Record:
        labels = renumber[record.labels]
        keep = labels != gone
        return replace(
            record,
            boxes=record.boxes[keep],
            labels=labels[keep],
            ignored=record.ignored[keep],
            crowd=record.crowd[keep],
            areas=record.areas[keep],
            mentions=None if record.mentions is None else record.mentions[keep],
            negatives=None if record.negatives is None else kept(record.negatives),
            not_exhaustive=kept(record.not_exhaustive),
        )

    return replace(split, classes=tuple(classes), records=list(map(narrowed, split.records)))


def _outside_coco(records: list[Record], table: Path) -> list[Record]:
    in_coco = {str(row['image_id']) for row in json.loads(table.read_bytes()) if row['coco_id']}
    return [record for record in records if Path(record.image).stem not in in_coco]


def _few_shots(split: Split, shots: int, seed: int) -> list[Record]:
    """Go through the images in a seeded order, taking those with a class that is still short."""
    counts = np.zeros(len(split.classes), int)
    chosen = []
    for index in np.random.RandomState(seed).permutation(len(split.records)):
        record = split.records[index]
        present = record.labels[~record.ignored]
        if (counts[present] < shots).any():
            counts[present] += 1
            chosen.append(record)
    return chosen
