"""Average precision by the rules of COCO, LVIS or VisDrone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmdet_omdet.collector import collector_paused
from mmdet_omdet.evaluation import visdrone
from mmdet_omdet.evaluation.columns import Columns, as_rows, by_class, in_small_parts
from mmdet_omdet.evaluation.results import ImageResult
from mmdet_omdet.evaluation.rules import Rules
from mmdet_omdet.formats.records import ANY_CLASS
from mmdet_omdet.progress import progress

OUT_OF_RANGE = -1.0  # an area that makes the evaluator ignore an object without calling it a crowd


def average_precision(
    results: Sequence[ImageResult],
    classes: Sequence[str],
    frequency: Mapping[str, str],
    groups: Mapping[str, Sequence[str]],
    rules: Rules | None = None,
) -> dict[str, Any]:
    """AP, AP50, AP75, AP by size, by frequency, by group and by class, each from 0 to 1.

    A figure for which the data has no object is left out.
    """
    rules = rules or Rules.of(results)
    weights = np.ones(len(classes), int)
    if rules.name == 'visdrone':
        results = [visdrone.outside_ignored_regions(result) for result in results]
        weights = visdrone.images_per_class(results, len(classes))
    precision = _precision(results, weights, rules)  # (IoU, recall, class, size)
    classes = [name for name, weight in zip(classes, weights, strict=True) for _ in range(weight)]
    anysize = precision[..., 0]
    parts = dict(AP=anysize, AP50=anysize[0], AP75=anysize[5])
    parts |= {f'AP{size}': precision[..., index] for index, size in enumerate('sml', 1)}
    for rate in 'rcf':
        parts[f'AP{rate}'] = anysize[..., [frequency.get(name) == rate for name in classes]]
    for group, members in groups.items():
        of_group = anysize[..., np.isin(classes, members)]
        parts |= {f'AP_{group}': of_group, f'AP50_{group}': of_group[0]}
    of_class = {name: anysize[..., index] for index, name in enumerate(classes)}
    return _means(parts) | {'classes': _means(of_class)}


def _means(parts: Mapping[str, np.ndarray]) -> dict[str, Any]:
    defined = {name: values[values > -1] for name, values in parts.items()}
    return {name: float(values.mean()) for name, values in defined.items() if values.size}


def _precision(results: Sequence[ImageResult], weights: np.ndarray, rules: Rules) -> np.ndarray:
    """Each class's precision, as many times as its weight.

    One class at a time: the evaluator needs kilobytes for each box and each pair of an image and a
    class, which is tens of gigabytes for the whole of LVIS or Objects365.
    """
    truths, detections = [], []
    for result in results:
        judged = _judged(result, rules)
        boxes, labels = result.boxes[judged], result.labels[judged]
        detections.append(dict(bbox=boxes, category_id=labels, score=result.scores[judged]))
        truths.append(_truths(result, np.unique(labels)))
    count = len(weights)
    pairs = zip(by_class(truths, count), by_class(detections, count), strict=True)
    counted = progress(enumerate(pairs), 'Scoring', total=count, unit='class')
    return np.concatenate(
        [_of_class(label, rules, *pair).repeat(weights[label], 2) for label, pair in counted], 2
    )


@collector_paused()  # until the evaluator's objects are gone again
def _of_class(label: int, rules: Rules, truths: Columns, detections: Columns) -> np.ndarray:
    from faster_coco_eval import COCO, COCOeval_faster

    if rules.is_lifted or rules.name == 'visdrone':
        truths, detections = in_small_parts(truths, detections)
    ids = np.union1d(truths['image_id'], detections['image_id']).tolist() or [1]
    frame = dict(images=[{'id': image} for image in ids], categories=[{'id': label}])
    sides = (COCO(frame | dict(annotations=as_rows(side))) for side in (truths, detections))
    evaluator = COCOeval_faster(*sides, 'bbox')
    evaluator.params.maxDets = [rules.cap]
    if rules.name != 'visdrone':
        return _evaluated(evaluator)
    low, high = np.transpose(evaluator.params.areaRng)
    of_size = (low <= truths['area'][:, None]) & (truths['area'][:, None] <= high)
    objects, boxes = of_size[truths['iscrowd'] == 0].sum(0), of_size.sum(0)
    levels = evaluator.params.recThrs = visdrone.recall_levels(objects)
    return visdrone.area_under(_evaluated(evaluator), levels, objects, boxes)


def _evaluated(evaluator: Any) -> np.ndarray:
    evaluator.evaluate()
    evaluator.accumulate()
    return evaluator.eval['precision'][..., 0]


def _judged(result: ImageResult, rules: Rules) -> np.ndarray:
    """The detections that count: in a federated set, those of classes checked in this image."""
    order = np.argsort(-result.scores, kind='stable')[: None if rules.name == 'coco' else rules.cap]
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
