"""The places in an image at which the head score reads the maps, and the right answers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from mmdet_omdet.formats.records import Record

POINTS_PER_IMAGE, PROPOSALS_PER_IMAGE = 64, 24
BACKGROUND, OBJECT, IGNORED = range(3)
# In units of a box's width and height: how far from its centre a point stands for the object, as
# in a dense head's centre sampling; how far a near miss may lie; how far a proposal's edge is off.
CORE, NEAR, JITTER = 0.25, 1.0, 0.25
# A proposal is read on a grid of this many cells a side, over this many times its size.
GRID, CONTEXT = 5, 1.5
_MOST_PER_OBJECT = 4


@dataclass(frozen=True)
class Points:
    """n points and m proposals, image after image, in the pixels that the models see.

    Attributes:
        positions: (n, 2) x and y.
        kinds: (n,) ``OBJECT`` in an object's core, else ``BACKGROUND`` or ``IGNORED``.
        proposals, objects: (m, 4) corners of boxes that are a little off, and of the right ones.
        object_labels: (m,).
    """

    positions: np.ndarray
    kinds: np.ndarray
    proposals: np.ndarray
    objects: np.ndarray
    object_labels: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence['Points']) -> 'Points':
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def places(self) -> np.ndarray:
        """(n + m * GRID ** 2, 2): the points, and then each proposal's grid, row by row."""
        steps = ((np.arange(GRID) + 0.5) / GRID - 0.5) * CONTEXT + 0.5
        grid = np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 2)
        low, high = self.proposals[:, None, :2], self.proposals[:, None, 2:]
        return np.concatenate([self.positions, (low + (high - low) * grid).reshape(-1, 2)])


def draw_points(record: Record, size: np.ndarray, seed: int) -> Points:
    """Up to half of the points lie in the objects' cores, half as many around the objects, and the
    rest anywhere. The proposals are dealt out among the objects.

    No place depends on the classes, so a changed class needs no new features.
    """
    corners = record.boxes * np.tile(size / [record.width, record.height], 2)
    boxes, labels = corners[~record.ignored], record.labels[~record.ignored]
    # The order of the boxes in the file must play no part.
    order = np.lexsort(boxes.T.round(1))
    boxes, labels = boxes[order], labels[order]
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]

    rng = np.random.default_rng(seed)
    count = min(POINTS_PER_IMAGE // 2, _MOST_PER_OBJECT * len(boxes))
    turns = rng.permutation(len(boxes))
    chosen = np.resize(turns, count)
    parts = [
        centres[own] + sides[own] * rng.uniform(-spread, spread, (len(own), 2))
        for own, spread in ((chosen, CORE), (chosen[: count // 2], NEAR))
    ]
    parts.append(rng.uniform(0, size, (POINTS_PER_IMAGE - count - count // 2, 2)))
    positions = np.concatenate(parts).clip(0, size)

    distances = (np.abs(positions[:, None] - centres) / sides).max(axis=2)
    regions, spots = corners[record.ignored], positions[:, None]
    is_covered = ((regions[:, :2] < spots) & (spots < regions[:, 2:])).all(axis=2)
    outside = np.where(is_covered.any(axis=1), IGNORED, BACKGROUND)
    kinds = np.where(distances.min(axis=1) <= CORE, OBJECT, outside)

    own = np.resize(turns, PROPOSALS_PER_IMAGE)
    errors = np.tile(sides[own], 2) * rng.uniform(-JITTER, JITTER, (len(own), 4))
    return Points(positions, kinds, boxes[own] + errors, boxes[own], labels[own])
