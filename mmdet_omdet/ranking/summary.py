"""Describe the data that a ranking rests on."""

from itertools import pairwise

import numpy as np

from mmdet_omdet.formats.records import Split
from mmdet_omdet.ranking.resize import Resize
from mmdet_omdet.ranking.result import TargetSummary
from mmdet_omdet.ranking.sample import Sample

SIZE_EDGES = (8, 16, 32, 64, 128, 256, 512)


def summarise(
    name: str, format: str, split: Split, sample: Sample, resize: Resize
) -> TargetSummary:
    objects = sample.objects
    classes = dict.fromkeys(split.classes, 0)
    classes.update(zip(sample.classes, np.bincount(objects.labels).tolist(), strict=True))
    sides = np.sqrt((objects.boxes[:, 2:] * objects.image_sizes).prod(axis=1))
    counts = np.bincount(np.digitize(sides, SIZE_EDGES), minlength=len(SIZE_EDGES) + 1)
    ranges = [f'{low} to {high}' for low, high in pairwise((0, *SIZE_EDGES))]
    return TargetSummary(
        name=name,
        format=format,
        split=split.name,
        images=len(sample.sizes),
        available_images=sample.available,
        objects=len(objects),
        resize=str(resize),
        typical_size=sample.typical_size,
        classes=classes,
        object_sizes=dict(zip([*ranges, f'over {SIZE_EDGES[-1]}'], counts.tolist(), strict=True)),
        problems=list(split.problems),
    )
