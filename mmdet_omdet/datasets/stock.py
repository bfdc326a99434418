"""Tell OmDet the names of the classes in any mmdet data set."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mmengine import fileio

from mmdet_omdet.datasets.dataset import OmDetDataset
from mmdet_omdet.datasets.transforms import carry_task

COUNTED_IMAGES = 2000


@dataclass
class _AddNames:
    names: tuple[str, ...]

    def __call__(self, results: dict) -> dict:
        return results | {'text': self.names}


def parts_of(dataset: Any) -> Iterator[Any]:
    """The data sets inside any nest of concatenating and repeating wrappers."""
    if hasattr(dataset, 'datasets'):
        for part in dataset.datasets:
            yield from parts_of(part)
    elif hasattr(dataset, 'dataset'):
        yield from parts_of(dataset.dataset)
    else:
        yield dataset


def object_counts(dataset: Any) -> list[int]:
    """How many objects there are in each of some evenly spaced images."""
    parts = list(parts_of(dataset))
    step = math.ceil(sum(map(len, parts)) / COUNTED_IMAGES)
    infos = (part.get_data_info(index) for part in parts for index in range(0, len(part), step))
    return [len(info['record'].labels if 'record' in info else info['instances']) for info in infos]


def attach_names(dataset: Any) -> list[dict[str, str]]:
    """Make each sample carry the names that its labels index, and return the vocabularies."""
    vocabularies = []
    for part in parts_of(dataset):
        if isinstance(part, OmDetDataset):
            vocabularies.append(part.vocabulary)
            continue
        steps = part.pipeline.transforms
        if not isinstance(steps[0], _AddNames):
            steps.insert(0, _AddNames(_names_by_label(part)))
            carry_task(steps)
        vocabularies.append({name: name for name in steps[0].names})
    return vocabularies


def _names_by_label(dataset: Any) -> tuple[str, ...]:
    if not hasattr(dataset, 'cat_ids'):
        return tuple(dataset.metainfo['classes'])
    # CocoDataset numbers the classes in the file's order, whatever order ``classes`` has.
    content = fileio.load(dataset.ann_file, 'json', backend_args=dataset.backend_args)
    names = {category['id']: category['name'] for category in content['categories']}
    return tuple(names[category] for category in dataset.cat_ids)
