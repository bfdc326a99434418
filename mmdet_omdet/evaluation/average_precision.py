"""Average precision by COCO's rules, or by LVIS's for a federated data set."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mmdet_omdet.collector import collector_paused
from mmdet_omdet.evaluation.results import ImageResult
from mmdet_omdet.formats.records import ANY_CLASS
from mmdet_omdet.progress import progress

COCO_LIMIT = 100  # detections per image and class
LVIS_LIMIT = 300  # detections per image
OUT_OF_RANGE = -1.0  # an area that makes the evaluator ignore an object without calling it a crowd

Columns = dict[str, np.ndarray]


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
    """One class at a time: the evaluator needs kilobytes for each box and each pair of an image
    and a class, which is tens of gigabytes for the whole of LVIS or Objects365."""
    federated = any(result.record.negatives is not None for result in results)
    truths, detections = [], []
    for result in results:
        judged = _judged(result, federated)
        boxes, labels = result.boxes[judged], result.labels[judged]
        detections.append(dict(bbox=boxes, category_id=labels, score=result.scores[judged]))
        truths.append(_truths(result, np.unique(labels)))
    pairs = zip(_by_class(truths, class_count), _by_class(detections, class_count), strict=True)
    limit = LVIS_LIMIT if federated else COCO_LIMIT
    counted = progress(enumerate(pairs), 'Scoring', total=class_count, unit='class')
    return np.concatenate([_of_class(label, limit, *pair) for label, pair in counted], 2)


def _by_class(images: list[Columns], class_count: int) -> Iterator[Columns]:
    whole = {key: np.concatenate([image[key] for image in images]) for key in images[0]}
    counts = [len(image['bbox']) for image in images]
    whole['image_id'] = np.arange(1, len(images) + 1).repeat(counts)
    images.clear()
    order = np.argsort(whole['category_id'], kind='stable')
    bounds = whole['category_id'][order].searchsorted(np.arange(class_count + 1))
    for start, end in itertools.pairwise(bounds):
        yield {key: column[order[start:end]] for key, column in whole.items()}


@collector_paused()  # until the evaluator's objects are gone again
def _of_class(label: int, limit: int, truths: Columns, detections: Columns) -> np.ndarray:
    from faster_coco_eval import COCO, COCOeval_faster

    ids = np.union1d(truths['image_id'], detections['image_id']).tolist() or [1]
    frame = dict(images=[{'id': image} for image in ids], categories=[{'id': label}])
    sides = (COCO(frame | dict(annotations=_rows(side))) for side in (truths, detections))
    evaluator = COCOeval_faster(*sides, 'bbox')
    evaluator.params.maxDets = [limit]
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


def _truths(result: ImageResult, detected: np.ndarray) -> Columns:
    record = result.record
    own = record.labels != ANY_CLASS
    areas = np.where(record.ignored & ~record.crowd, OUT_OF_RANGE, record.areas)
    # A region without a class is a crowd of every class. An incompletely labelled class is a
    # crowd over the whole image: its unmatched detections are then neither right nor wrong.
    regions = record.boxes[~own]
    everywhere = np.tile([-1e5, -1e5, 1e5, 1e5], (len(record.not_exhaustive), 1))
    crowds = np.append(detected.repeat(len(regions)), record.not_exhaustive).astype(int)
    ones = np.ones(len(crowds), int)
    return dict(
        bbox=np.concatenate([record.boxes[own], np.tile(regions, (len(detected), 1)), everywhere]),
        category_id=np.append(record.labels[own], crowds),
        area=np.append(areas[own], ones),
        iscrowd=np.append(record.crowd[own], ones),
    )


def _rows(columns: Columns) -> list[dict]:
    """COCO's annotations, from columns whose boxes are corners."""
    boxes = columns['bbox'].astype(float)
    boxes[:, 2:] -= boxes[:, :2]
    defaults = dict(id=np.arange(1, len(boxes) + 1), area=boxes[:, 2:].prod(1))
    columns = defaults | columns | dict(bbox=boxes)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
