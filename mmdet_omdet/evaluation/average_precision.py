"""Average precision by COCO's rules, or by LVIS's for a federated data set."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmdet_omdet.evaluation.results import ImageResult
from mmdet_omdet.formats.records import ANY_CLASS

COCO_LIMIT = 100  # detections per image and class
LVIS_LIMIT = 300  # detections per image
OUT_OF_RANGE = -1.0  # an area that makes the evaluator ignore an object without calling it a crowd


def average_precision(
    results: Sequence[ImageResult],
    classes: Sequence[str],
    frequency: Mapping[str, str],
    groups: Mapping[str, Sequence[str]],
) -> dict[str, Any]:
    """AP, AP50, AP75, AP by size, by frequency, by group and by class, each from 0 to 1.

    A figure for which the data has no object is left out.
    """
    precision = _precision(results, len(classes))  # (IoU, recall, class, size)
    anysize = precision[..., 0]
    parts = dict(AP=anysize, AP50=anysize[0], AP75=anysize[5])
    parts |= {f'AP{size}': precision[..., index] for index, size in enumerate('sml', 1)}
    for rate in 'rcf':
        parts[f'AP{rate}'] = anysize[..., [frequency.get(name) == rate for name in classes]]
    for group, members in groups.items():
        of_group = anysize[..., np.isin(classes, members)]
        parts |= {f'AP_{group}': of_group, f'AP50_{group}': of_group[0]}
    by_class = {name: anysize[..., index] for index, name in enumerate(classes)}
    return _means(parts) | {'classes': _means(by_class)}


def _means(parts: Mapping[str, np.ndarray]) -> dict[str, Any]:
    defined = {name: values[values > -1] for name, values in parts.items()}
    return {name: float(values.mean()) for name, values in defined.items() if values.size}


def _precision(results: Sequence[ImageResult], class_count: int) -> np.ndarray:
    from faster_coco_eval import COCO, COCOeval_faster

    federated = any(result.record.negatives is not None for result in results)
    truths: list[dict] = []
    detections: list[dict] = []
    for image, result in enumerate(results, 1):
        judged = _judged(result, federated)
        boxes, labels = result.boxes[judged].astype(float), result.labels[judged]
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        detections += _annotations(image, boxes, labels, area=areas, score=result.scores[judged])
        truths += _truths(image, result, np.unique(labels))

    def indexed(annotations: list[dict]) -> COCO:
        for number, annotation in enumerate(annotations, 1):
            annotation['id'] = number
        images = [{'id': image} for image in range(1, len(results) + 1)]
        categories = [{'id': label} for label in range(class_count)]
        return COCO(dict(images=images, categories=categories, annotations=annotations))

    evaluator = COCOeval_faster(indexed(truths), indexed(detections), 'bbox')
    evaluator.params.maxDets = [LVIS_LIMIT if federated else COCO_LIMIT]
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval['precision'][..., 0]


def _judged(result: ImageResult, federated: bool) -> np.ndarray:
    """The detections that count: in a federated set, those of classes checked in this image."""
    order = np.argsort(-result.scores, kind='stable')[: LVIS_LIMIT if federated else None]
    record = result.record
    if record.negatives is None:
        return order
    return order[np.isin(result.labels[order], [*record.labels, *record.negatives])]


def _truths(image: int, result: ImageResult, detected: np.ndarray) -> list[dict]:
    record = result.record
    own = record.labels != ANY_CLASS
    areas = np.where(record.ignored & ~record.crowd, OUT_OF_RANGE, record.areas)
    truths = _annotations(
        image, record.boxes[own], record.labels[own], area=areas[own], iscrowd=record.crowd[own]
    )
    # A region without a class is a crowd of every class. An incompletely labelled class is a
    # crowd over the whole image: its unmatched detections are then neither right nor wrong.
    regions = record.boxes[~own]
    everywhere = np.tile([-1e5, -1e5, 1e5, 1e5], (len(record.not_exhaustive), 1))
    boxes = np.concatenate([np.tile(regions, (len(detected), 1)), everywhere])
    labels = np.append(detected.repeat(len(regions)), record.not_exhaustive).astype(int)
    ones = np.ones(len(boxes), int)
    return truths + _annotations(image, boxes, labels, area=ones, iscrowd=ones)


def _annotations(
    image: int, boxes: np.ndarray, labels: np.ndarray, **columns: np.ndarray
) -> list[dict]:
    boxes = boxes.astype(float)
    columns |= dict(bbox=np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]), category_id=labels)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), image_id=image) for row in rows]
