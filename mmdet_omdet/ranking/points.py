"""The places in an image at which the head score asks what is there, and the right answers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from mmdet_omdet.formats.records import Record

POINTS_PER_IMAGE = 64
BACKGROUND, IGNORED = -1, -2
# In units of a box's width and height from its centre: where a point stands for the object, as in
# a dense head's centre sampling, and how far a near miss may lie.
CORE, NEAR = 0.25, 1.0
_MOST_PER_OBJECT = 4


@dataclass(frozen=True)
class Points:
    """One row per point, image after image.

    Attributes:
        positions: (n, 2) x and y in the pixels that the models see.
        labels: (n,) the class of the object in whose core it lies, ``BACKGROUND`` or ``IGNORED``.
        reaches: (n, 4) from the point to that object's left, top, right and bottom edge.
    """

    positions: np.ndarray
    labels: np.ndarray
    reaches: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence['Points']) -> 'Points':
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def draw_points(record: Record, size: np.ndarray, seed: int) -> Points:
    """Up to half in the objects' cores, half as many around the objects, and the rest anywhere.

    The positions do not depend on the classes, so a changed class needs no new features.
    """
    corners = record.boxes * np.tile(size / [record.width, record.height], 2)
    boxes, labels = corners[~record.ignored], record.labels[~record.ignored]
    # The order of the boxes in the file must play no part.
    order = np.lexsort(boxes.T.round(1))
    boxes, labels = boxes[order], labels[order]
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]

    rng = np.random.default_rng(seed)
    count = min(POINTS_PER_IMAGE // 2, _MOST_PER_OBJECT * len(boxes))
    chosen = np.resize(rng.permutation(len(boxes)), count)
    parts = [
        centres[own] + sides[own] * rng.uniform(-spread, spread, (len(own), 2))
        for own, spread in ((chosen, CORE), (chosen[: count // 2], NEAR))
    ]
    parts.append(rng.uniform(0, size, (POINTS_PER_IMAGE - count - count // 2, 2)))
    positions = np.concatenate(parts).clip(0, size)

    distances = (np.abs(positions[:, None] - centres) / sides).max(axis=2)
    nearest = distances.argmin(axis=1)
    is_covered = _reaches(positions[:, None], corners[record.ignored]).min(axis=2) > 0
    outside = np.where(is_covered.any(axis=1), IGNORED, BACKGROUND)
    answers = np.where(distances.min(axis=1) <= CORE, labels[nearest], outside)
    return Points(positions, answers, _reaches(positions, boxes[nearest]))


def _reaches(positions: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([positions - boxes[..., :2], boxes[..., 2:] - positions], axis=-1)
