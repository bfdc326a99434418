"""The head score: how well a linear detection head, in closed form, does on held-out images.

One ridge regression says at each point whether an object is there. Another moves the edges of boxes
that are a little off to those of their object. Neither tells classes apart: asking for that made
the score follow fine-tuning less.
"""

import numpy as np

from mmdet_omdet.ranking.points import (
    IGNORED,
    OBJECT,
    POINTS_PER_IMAGE,
    PROPOSALS_PER_IMAGE,
    Points,
)
from mmdet_omdet.ranking.scores.fit import centre_iou

FOLDS = 4
# For features with a total variance of one. It is the same for every model and target.
RIDGE = 3.0
# The score is the mean IoU times this power of the points' AP, which a trained head follows less.
AP_POWER = 1 / 4


def head_score(
    features: np.ndarray, grids: np.ndarray, points: Points, groups: int
) -> tuple[float, list[float]]:
    """The score, and the same without each group of images. There must be two images or more.

    Args:
        features, grids: A row for each point and for each proposal, as ``balanced`` gives them.
        groups: Image i belongs to group i modulo this.
    """
    precision, overlap = _object_ap(features, points, groups), _mean_iou(grids, points, groups)
    *subsamples, score = (precision**AP_POWER * overlap).tolist()
    return score, subsamples


def _object_ap(features: np.ndarray, points: Points, groups: int) -> np.ndarray:
    images = np.arange(len(features)) // POINTS_PER_IMAGE
    group_of, is_known, own = images % groups, points.kinds != IGNORED, points.kinds == OBJECT
    confidence = held_out(features, own[:, None], is_known, images % FOLDS)[:, 0]
    precisions = _precisions(confidence[is_known], own[is_known], group_of[is_known], groups)
    return _over_classes([(precisions, group_of[own])], groups)


def _mean_iou(grids: np.ndarray, points: Points, groups: int) -> np.ndarray:
    images, labels = np.arange(len(grids)) // PROPOSALS_PER_IMAGE, points.object_labels
    sides = np.tile(points.proposals[:, 2:] - points.proposals[:, :2], 2)
    errors = (points.objects - points.proposals) / sides
    fitted = held_out(grids, errors, np.ones(len(grids), bool), images % FOLDS)
    ious = centre_iou(_centred(points.proposals + sides * fitted), _centred(points.objects))
    owners = (labels == label for label in np.unique(labels))
    return _over_classes([(ious[own], images[own] % groups) for own in owners], groups)


def _over_classes(by_class: list[tuple[np.ndarray, np.ndarray]], groups: int) -> np.ndarray:
    """The mean over classes of their rows' mean value: without each group, and last with all.

    A class gives its rows' values, which may differ with what is left out, and their groups.
    """
    totals, present = np.zeros(groups + 1), np.zeros(groups + 1)
    for values, group_of in by_class:
        kept = group_of != np.arange(groups + 1)[:, None]
        totals += (values * kept).sum(axis=1) / kept.sum(axis=1).clip(min=1)
        present += kept.any(axis=1)
    return totals / present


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


def _centred(corners: np.ndarray) -> np.ndarray:
    low, high = np.split(corners.T, 2)
    return np.concatenate([(low + high) / 2, high - low])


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
