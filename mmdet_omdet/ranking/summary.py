"""Describe the data that a ranking rests on."""

import numpy as np

from mmdet_omdet.formats.box_sizes import size_histogram
from mmdet_omdet.formats.records import Split
from mmdet_omdet.ranking.resize import Resize
from mmdet_omdet.ranking.result import TargetSummary
from mmdet_omdet.ranking.sample import Sample


def summarise(
    name: str, format: str, split: Split, sample: Sample, resize: Resize
) -> TargetSummary:
    objects = sample.objects
    classes = dict.fromkeys(split.classes, 0)
    classes.update(zip(sample.classes, np.bincount(objects.labels).tolist(), strict=True))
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
        object_sizes=size_histogram(objects.boxes[:, 2:] * objects.image_sizes),
        problems=list(split.problems),
    )
