"""The target's objects, and a walk over their features that holds one block at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import numpy as np

from mmdet_omdet.errors import UserError

BLOCK_ROWS = 4096


class Features(Protocol):
    """An (objects, channels) matrix that gives rows by slice: an array, or files on disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Objects:
    """What the features should predict, one row per object.

    Attributes:
        boxes: (n, 4) cx, cy, w, h as fractions of the image.
        labels: (n,) class numbers from 0 to ``class_count - 1``.
        image_sizes: (n, 2) width and height of the object's image as the models saw it.
    """

    boxes: np.ndarray
    labels: np.ndarray
    image_sizes: np.ndarray
    class_count: int

    @classmethod
    def of(cls, boxes: np.ndarray, labels: np.ndarray, image_sizes: np.ndarray) -> 'Objects':
        """Renumber ``labels`` without gaps: a class without a box must not move a score."""
        classes = np.unique(labels)
        return cls(boxes, np.searchsorted(classes, labels), image_sizes, len(classes))

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True)
class Block:
    """Some objects, sorted by class, so that a class's share of a product is one matrix product.

    Attributes:
        rows: Where each lies in ``Objects``.
        features: (len(rows), channels) float64.
        classes: Each class that occurs, with its part of the block.
    """

    rows: np.ndarray
    features: np.ndarray
    classes: list[tuple[int, slice]]


def blocks(features: Features, objects: Objects, rows: range | None = None) -> Iterator[Block]:
    """Walk over ``rows``, by default all objects."""
    rows = range(len(objects)) if rows is None else rows
    for start in rows[::BLOCK_ROWS]:
        part = slice(start, min(start + BLOCK_ROWS, rows.stop))
        order = np.argsort(objects.labels[part], kind='stable')
        present, starts = np.unique(objects.labels[part][order], return_index=True)
        spans = [slice(*span) for span in pairwise([*starts, len(order)])]
        values = features[part].take(order, axis=0).astype(np.float64, copy=False)
        yield Block(start + order, values, list(zip(present, spans, strict=True)))


def gram_of(features: np.ndarray) -> np.ndarray:
    """F'F. Its diagonal shows any NaN or infinity, which saves a pass over the features."""
    with np.errstate(invalid='ignore', over='ignore'):
        gram = features.T @ features
    if not np.isfinite(gram.diagonal()).all():
        raise UserError('the features hold NaN or infinity; the weights may have diverged')
    return gram


def in_row_space(features: Features) -> Features:
    """With fewer objects than channels: as many channels as objects, and the same F F'.

    The evidence and the fitted boxes depend on nothing else, and the eigenproblem shrinks.
    """
    count, channels = features.shape
    if count >= channels:
        return features
    return np.transpose(np.linalg.qr(features[0:count].astype(np.float64).T, mode='r'))


def corners(boxes: np.ndarray) -> np.ndarray:
    """(..., 4) cx, cy, w, h as x1, y1, x2, y2."""
    centre, half = boxes[..., :2], boxes[..., 2:] / 2
    return np.concatenate([centre - half, centre + half], axis=-1)
