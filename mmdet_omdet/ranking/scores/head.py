"""The head score: how well a linear dense head, fitted in closed form, does on held-out images.

At each point one ridge regression says which class is there, if any, and another how far the
object's four edges are. A class scores its AP over the points times the mean IoU of its boxes.
"""

import numpy as np

from mmdet_omdet.ranking.points import IGNORED, POINTS_PER_IMAGE, Points

FOLDS = 4
# For features with a total variance of one. It is the same for every model and target.
RIDGE = 3.0


def head_score(features: np.ndarray, points: Points, groups: int) -> tuple[float, list[float]]:
    """The score, and the same without each group of images. There must be two images or more.

    Args:
        features: (points, channels), as ``merge_maps`` gives them.
        groups: Image i belongs to group i modulo this.
    """
    images = np.arange(len(features)) // POINTS_PER_IMAGE
    folds, group_of = images % FOLDS, images % groups
    is_known, is_object = points.labels != IGNORED, points.labels >= 0
    classes = np.unique(points.labels[is_object])
    confidences = held_out(features, points.labels[:, None] == classes, is_known, folds)
    log_reaches = np.log(
        points.reaches, out=np.zeros_like(points.reaches), where=is_object[:, None]
    )
    fitted = held_out(features, log_reaches, is_object, folds)
    ious = _iou(fitted.astype(np.float64), log_reaches)

    # Row g is without group g, and the last row has them all.
    totals, present = np.zeros(groups + 1), np.zeros(groups + 1)
    for label, confidence in zip(classes, confidences.T, strict=True):
        own = points.labels == label
        kept = group_of[own] != np.arange(groups + 1)[:, None]
        counts = kept.sum(axis=1)
        precisions = _precisions(confidence[is_known], own[is_known], group_of[is_known], groups)
        totals += (precisions * kept).sum(axis=1) * (kept @ ious[own]) / counts.clip(min=1) ** 2
        present += counts > 0
    *subsamples, score = (totals / present).tolist()
    return score, subsamples


def held_out(
    features: np.ndarray, targets: np.ndarray, used: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Each row's prediction by a ridge regression with intercept on the other folds' used rows."""
    channels = features.shape[1]
    grams, crosses = [], []
    for fold in np.unique(folds):
        rows = used & (folds == fold)
        inputs = np.pad(features[rows], ((0, 0), (0, 1)), constant_values=1)
        grams.append((inputs.T @ inputs).astype(np.float64))
        crosses.append((inputs.T @ targets[rows].astype(np.float32)).astype(np.float64))
    gram, cross = sum(grams) + np.diag([RIDGE] * channels + [0]), sum(crosses)

    predictions = np.empty(targets.shape, np.float32)
    for fold, own_gram, own_cross in zip(np.unique(folds), grams, crosses, strict=True):
        weights = np.linalg.solve(gram - own_gram, cross - own_cross).astype(np.float32)
        predictions[folds == fold] = features[folds == fold] @ weights[:-1] + weights[-1]
    return predictions


def _iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of two boxes around the same point, each as the logarithms of its four reaches."""

    def area(log_reaches: np.ndarray) -> np.ndarray:
        reaches = np.exp(log_reaches.clip(max=50))
        return (reaches[:, :2] + reaches[:, 2:]).prod(axis=1)

    shared = area(np.minimum(first, second))
    return shared / (area(first) + area(second) - shared)


def _precisions(
    confidence: np.ndarray, own: np.ndarray, group_of: np.ndarray, groups: int
) -> np.ndarray:
    """(groups + 1, own points): the precision down to each one's confidence, without each group."""
    thresholds, place = np.unique(-confidence[own], return_inverse=True)
    bins = len(thresholds) + 1
    cells = group_of * bins + np.searchsorted(thresholds, -confidence)

    def accepted(among: np.ndarray) -> np.ndarray:
        counts = np.bincount(among, minlength=(groups + 1) * bins).reshape(-1, bins).cumsum(axis=1)
        return (counts.sum(axis=0) - counts)[:, place]

    return accepted(cells[own]) / accepted(cells).clip(min=1)
