"""Fit an mmdet detector, which was set up for COCO, to the classes and crowds of other data."""

import math
from collections.abc import Sequence
from typing import Any

from mmengine.config import Config

from mmdet_omdet.datasets.catalog import resolve_sources
from mmdet_omdet.datasets.selection import read_source
from mmdet_omdet.errors import UserError
from mmdet_omdet.finetuning.target import most_objects
from mmdet_omdet.storage.plain_config import holders
from mmdet_omdet.zoo.mmdet_detectors import class_heads

# For each object of the most crowded image: candidates, proposals, and detections or queries.
CANDIDATES, PROPOSALS, DETECTIONS = 10, 4, 2
# Below this, BatchNorm or a deformable layer meets a map of too few cells.
SMALLEST_SIDE = 96
CENTERNET_KEYS = ('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'border')


def has_fixed_classes(model: dict[str, Any]) -> bool:
    """An OmDet takes its labels from the data, and follows its crowds, by itself."""
    reads_words = model['type'] in ('OmDet', 'HubWordDetector')
    return not reads_words and (model.get('roi_head') or {}).get('type') != 'OmDetHead'


def fit(config: Config, classes: Sequence[str], objects: int) -> None:
    """Give the detector these outputs, and room for so many ``objects`` in an image."""
    model = config.model
    config.train_dataloader.dataset.classes = tuple(classes)
    if model.type == 'HubDetector':
        model.classes = tuple(classes)
        return
    for head in class_heads(model):
        head['num_classes'] = len(classes)
    _raise_caps(model, objects)
    for metric in holders([config.get('val_evaluator'), config.get('test_evaluator')], 'type'):
        if metric['type'] == 'OmDetMetric':  # Another split may list the names differently.
            metric['classes'] = tuple(classes)
    for dataset in _datasets(config):
        steps = [step for step in dataset.pipeline if step['type'] != 'PadSmall']
        dataset.pipeline = [*steps[:-1], dict(type='PadSmall', side=_least_side(model)), steps[-1]]
        if (model.get('bbox_head') or {}).get('type') == 'CenterNetHead':
            dataset.pipeline[-1].setdefault('meta_keys', CENTERNET_KEYS)


def follow_data(config: Config) -> None:
    """Fit a fixed-class detector to the sources that its mixture has been given."""
    if not has_fixed_classes(config.model):
        return
    dataset = config.train_dataloader.dataset
    dataset.pop('classes', None)
    selection = {key: dataset[key] for key in dataset.keys() - {'type', 'pipeline', 'test_mode'}}
    splits = [read_source(source) for source in resolve_sources(**selection)]
    records = [record for split in splits for record in split.records]
    has_captions = any(record.caption is not None for record in records)
    if has_captions or len({frozenset(split.classes) for split in splits}) > 1:
        raise UserError(
            'This detector has fixed classes, so all its data needs the same class names, and no '
            'captions. Give one data set, or train an OmDet such as omdet_nano.'
        )
    fit(config, sorted(splits[0].classes), most_objects(records))


def use_mixtures(config: Config) -> None:
    """Make each lone ``OmDetDataset``, as in the configs of 0.3.0, a mixture of one."""
    for dataset in _datasets(config):
        if dataset.type == 'OmDetDataset':
            own = dataset.keys() - {'type', 'pipeline', 'test_mode', 'split'}
            dataset.update(type='OmDetMixture', sources=[{key: dataset.pop(key) for key in own}])


def _datasets(config: Config) -> list[Any]:
    loaders = (config.get(f'{role}_dataloader') for role in ('train', 'val', 'test'))
    return [one.dataset for one in loaders if one and str(one.dataset.type).startswith('OmDet')]


def _raise_caps(model: dict[str, Any], objects: int) -> None:
    train, test = model.get('train_cfg') or {}, model.get('test_cfg') or {}
    last, first = test.get('rcnn', test), [test.get('rpn'), *holders(train, 'nms_pre')]
    caps = [(first, 'max_per_img', PROPOSALS), ([*first, last], 'nms_pre', CANDIDATES)]
    caps += [(last, key, DETECTIONS) for key in ('max_per_img', 'topk')]
    for parts, key, factor in caps:
        for part in holders(parts, key):
            if part[key] > 0:  # -1 is no cap.
                part[key] = max(part[key], factor * objects)
    for part, key in ((model, 'num_queries'), (model.get('rpn_head') or {}, 'num_proposals')):
        if key in part:
            # New queries start untrained, so they come only where the old ones cannot suffice.
            part[key] = part[key] if objects <= part[key] else DETECTIONS * objects
            last['max_per_img'] = min(last.get('max_per_img', part[key]), part[key])


def _least_side(model: dict[str, Any]) -> int:
    """Of a square image, whose maps have as many cells as the detector picks from them."""
    picks = [(8, model['num_queries'])] if model.get('as_two_stage') else []
    picks += [(4, part['topk']) for part in holders(model.get('test_cfg'), 'topk')]
    sides = [stride * math.ceil(math.sqrt(count)) for stride, count in picks]
    # SSD's last layers do not pad.
    sides += [part['input_size'] for part in holders(model.get('bbox_head'), 'input_size')]
    return max([SMALLEST_SIDE, *sides])
