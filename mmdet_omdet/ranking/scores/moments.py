"""The sums over objects from which every variant of LogME follows."""

from dataclasses import dataclass

import numpy as np

from mmdet_omdet.ranking.scores.objects import Features, Objects, blocks, corners, gram_of

# The target columns: a one, then the box as cx, cy, w, h, as corners in [0, 1], and in pixels.
ONE = 0
CENTRE = slice(1, 5)
BORDER = slice(5, 9)
PIXEL = slice(9, 13)


@dataclass(frozen=True)
class Moments:
    """F'F, and for each class Y'F and the diagonal of Y'Y.

    Each row of the unified label matrix (Eq. 4) has one non-zero block, so it is never built.

    Attributes:
        gram: (channels, channels).
        cross: (classes, columns, channels).
        squares: (classes, columns).
    """

    gram: np.ndarray
    cross: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, features: Features, objects: Objects, rows: range | None = None) -> 'Moments':
        channels = features.shape[1]
        gram = np.zeros((channels, channels))
        cross = np.zeros((objects.class_count, PIXEL.stop, channels))
        squares = np.zeros((objects.class_count, PIXEL.stop))
        for block in blocks(features, objects, rows):
            gram += gram_of(block.features)
            targets = _targets(objects, block.rows)
            for label, part in block.classes:
                cross[label] += targets[part].T @ block.features[part]
                squares[label] += np.einsum('nc,nc->c', targets[part], targets[part])
        return cls(gram, cross, squares)

    @property
    def counts(self) -> np.ndarray:
        """(classes,) numbers of objects."""
        return self.squares[:, ONE]

    def __sub__(self, other: 'Moments') -> 'Moments':
        squares = self.squares - other.squares
        # What rounding leaves of a column whose non-zero rows were all taken away is no target.
        squares[squares < 1e-12 * self.squares] = 0
        return Moments(self.gram - other.gram, self.cross - other.cross, squares)


def _targets(objects: Objects, rows: np.ndarray) -> np.ndarray:
    targets = np.ones((len(rows), PIXEL.stop))
    targets[:, CENTRE] = objects.boxes[rows]
    targets[:, BORDER] = corners(targets[:, CENTRE])
    targets[:, PIXEL] = targets[:, BORDER] * np.tile(objects.image_sizes[rows], 2)
    return targets
