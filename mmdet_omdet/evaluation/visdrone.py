"""Where the VisDrone2018-DET toolkit (1.0.4) departs from COCO's rules."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from mmdet_omdet.evaluation.results import ImageResult
from mmdet_omdet.formats.records import ANY_CLASS, Record


def outside_ignored_regions(result: ImageResult) -> ImageResult:
    """Without the objects and detections that the ignored regions cover by half or more.

    The regions themselves and the class "others" then play no part. A box of score 0 becomes a
    crowd of its class.
    """
    record = result.record
    covered = _half_covered(np.concatenate([record.boxes, result.boxes]), record)
    own = (record.labels != ANY_CLASS) & ~covered[: len(record.boxes)]
    found = ~covered[len(record.boxes) :]
    columns = {key: getattr(record, key)[own] for key in ('boxes', 'labels', 'ignored', 'areas')}
    return replace(
        result,
        record=replace(record, **columns, crowd=columns['ignored']),
        boxes=result.boxes[found],
        scores=result.scores[found],
        labels=result.labels[found],
    )


def images_per_class(results: Sequence[ImageResult], class_count: int) -> np.ndarray:
    """The weight of each class in the toolkit's mean."""
    present = np.concatenate([np.unique(result.record.labels) for result in results])
    return np.bincount(present, minlength=class_count)


def recall_levels(objects: np.ndarray) -> np.ndarray:
    """Every recall that can occur, given the number of objects of each size."""
    return np.unique(np.concatenate([[1], *(np.arange(1, n + 1) / n for n in objects if n)]))


def area_under(
    precision: np.ndarray, levels: np.ndarray, objects: np.ndarray, boxes: np.ndarray
) -> np.ndarray:
    """(IoU, 1, 1, size) from a class's (IoU, recall, 1, size) precision at ``recall_levels``.

    The toolkit's recall is a share of all ``boxes``, also of those with score 0, which are not
    among the ``objects`` to be found.
    """
    widths = np.diff(levels, prepend=0)[:, None, None]
    area = (precision.clip(0) * widths).sum(1, keepdims=True)
    return np.where(boxes > 0, area * objects / boxes.clip(1), -1)


def _half_covered(boxes: np.ndarray, record: Record) -> np.ndarray:
    regions = record.boxes[record.crowd & (record.labels == ANY_CLASS)]
    if not len(regions):
        return np.zeros(len(boxes), bool)
    mask = np.zeros((record.height, record.width), np.uint8)
    for x, y, w, h in _in_whole_pixels(regions):
        mask[y - 1 : y + h, x - 1 : x + w] = 1  # The toolkit counts from 1, and takes both ends.
    sums = cv2.integral(mask)
    x, y, w, h = _in_whole_pixels(boxes).T
    left, right = np.minimum([x, x + w], record.width)
    top, bottom = np.minimum([y, y + h], record.height)
    inside = sums[bottom, right] - sums[bottom, left] - sums[top, right] + sums[top, left]
    return 2 * inside >= w * h


def _in_whole_pixels(corners: np.ndarray) -> np.ndarray:
    """x, y, width and height, each at least 1. Halves round up, as in MATLAB."""
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).astype(float)
    return np.floor(boxes + 0.5).astype(int).clip(1)
