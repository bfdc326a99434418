"""What OmDet needs to know of any mmdet data set: its classes, objects and images."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmengine import fileio

from mmdet_omdet.datasets.dataset import OmDetDataset
from mmdet_omdet.datasets.fingerprints import fingerprints, short_hash
from mmdet_omdet.datasets.history import History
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


def sampled_objects(dataset: Any) -> tuple[list[list[str]], int]:
    """The names of the objects in evenly spaced images, and how many images each stands for."""
    parts, images = list(parts_of(dataset)), []
    step = math.ceil(sum(map(len, parts)) / COUNTED_IMAGES)
    for part, vocabulary in zip(parts, attach_names(dataset), strict=True):
        for info in map(part.get_data_info, range(0, len(part), step)):
            if isinstance(part, OmDetDataset):
                labels, names = info['gt_bboxes_labels'][~info['record'].ignored], info['text']
            else:
                labels, names = [own['bbox_label'] for own in info['instances']], list(vocabulary)
            images.append([vocabulary.get(names[label], names[label]) for label in labels])
    return images, step


def prints_in(part: Any) -> np.ndarray:
    """The fingerprint of each sample's image."""
    if not hasattr(part, 'prints'):
        part.prints = fingerprints([info['img_path'] for info in _infos(part)])
    return part.prints


def label_prints(part: Any) -> np.ndarray:
    """The fingerprint of each sample's boxes and labels."""
    if isinstance(part, OmDetDataset):
        return part.label_prints
    boxes = ([(o['bbox'], o['bbox_label']) for o in info['instances']] for info in _infos(part))
    return np.array([short_hash(repr(own).encode()) for own in boxes], np.int64)


def history_of(part: Any) -> History:
    """What training on a data set adds to a model's history."""
    return part.history if isinstance(part, OmDetDataset) else History(prints_in(part))


def _infos(part: Any) -> Iterator[dict]:
    return map(part.get_data_info, range(len(part)))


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
