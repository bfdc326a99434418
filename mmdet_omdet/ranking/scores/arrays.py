"""The scores as functions of plain arrays, for features that the user extracted."""

import numpy as np
from numpy.typing import ArrayLike

from mmdet_omdet.errors import UserError
from mmdet_omdet.ranking.scores.evidence import Spectrum
from mmdet_omdet.ranking.scores.fit import Fit, score_all
from mmdet_omdet.ranking.scores.moments import Moments
from mmdet_omdet.ranking.scores.objects import BLOCK_ROWS, Features, Objects, gram_of, in_row_space


def logme(features: ArrayLike, targets: ArrayLike) -> float:
    """Maximum log evidence per object, averaged over columns that each have their own prior.

    Args:
        features: (n, channels).
        targets: (n, columns) or (n,) values to predict. An (n,) array of integers holds class
            ids, and is made one-hot. Columns of zeros are left out.
    """
    matrix = _checked_features(features)
    count = matrix.shape[0]
    values = _checked_rows('targets', targets, count)
    if values.ndim == 1 and values.dtype.kind in 'iu':
        values = values[:, None] == np.unique(values)
    values = values.reshape(count, -1)
    if not values.any():
        raise UserError('the targets are all zero, so there is nothing to predict')

    channels, columns = matrix.shape[1], values.shape[1]
    gram, cross = np.zeros((channels, channels)), np.zeros((columns, channels))
    squares = np.zeros(columns)
    for start in range(0, count, BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        block, block_values = matrix[rows].astype(np.float64), values[rows].astype(np.float64)
        gram += gram_of(block)
        cross += block_values.T @ block
        squares += (block_values**2).sum(axis=0)
    return Spectrum.of(gram, count).separate_evidence(cross, squares)


def u_logme(features: ArrayLike, boxes: ArrayLike, labels: ArrayLike) -> float:
    """Maximum log evidence per entry of the unified label matrix (Eq. 4 and 5).

    Args:
        features: (n, channels).
        boxes: (n, 4) cx, cy, w, h in [0, 1].
        labels: (n,) class ids or names.
    """
    matrix, objects = _checked_objects(features, boxes, labels)
    return Fit.of(Moments.of(matrix, objects)).evidence['u_logme']


def iou_logme(features: ArrayLike, boxes: ArrayLike, labels: ArrayLike) -> float:
    """Mean IoU of the boxes with those that U-LogME's linear model fits (Eq. 6).

    The arguments are those of ``u_logme``.
    """
    matrix, objects = _checked_objects(features, boxes, labels)
    return score_all(matrix, objects, Moments.of(matrix, objects))['iou_logme']


def _checked_features(features: ArrayLike) -> Features:
    matrix = np.asarray(features)
    if matrix.ndim != 2 or not matrix.size:
        raise UserError(f'features must be (objects, channels) and not empty; got {matrix.shape}')
    return in_row_space(matrix)


def _checked_rows(name: str, values: ArrayLike, count: int) -> np.ndarray:
    array = np.asarray(values)
    if array.shape[:1] != (count,):
        raise UserError(f'{name} need one row for each of the {count} objects; got {array.shape}')
    if array.dtype.kind == 'f' and not np.isfinite(array).all():
        raise UserError(f'the {name} hold NaN or infinity')
    return array


def _checked_objects(
    features: ArrayLike, boxes: ArrayLike, labels: ArrayLike
) -> tuple[Features, Objects]:
    matrix = _checked_features(features)
    count = matrix.shape[0]
    boxes, labels = _checked_rows('boxes', boxes, count), _checked_rows('labels', labels, count)
    if boxes.shape != (count, 4) or labels.ndim != 1:
        raise UserError(f'boxes must be (n, 4) and labels (n,); got {boxes.shape}, {labels.shape}')
    # Rounding in a user's conversion may put a value just outside.
    outside = ((boxes < -1e-3) | (boxes > 1 + 1e-3)).any(axis=1)
    if outside.any():
        raise UserError(
            f'boxes must be cx, cy, w, h in [0, 1], but box {outside.argmax()} is '
            f'{boxes[outside.argmax()].tolist()}; divide by the width and height of its image'
        )
    if not boxes[:, 2:].any():
        raise UserError('no box has a width or height, so there is nothing to predict')
    return matrix, Objects.of(boxes, labels, np.broadcast_to(1.0, (count, 2)))
