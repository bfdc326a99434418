"""The scores again on subsamples that each leave out one group of images."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from mmdet_omdet.ranking.scores.fit import Fit, fitted_ious
from mmdet_omdet.ranking.scores.moments import Moments
from mmdet_omdet.ranking.scores.objects import Features, Objects


def score_subsamples(
    features: Features, objects: Objects, moments: Moments, bounds: Sequence[int]
) -> dict[str, list[float]]:
    """``logme``, ``u_logme`` and ``iou_logme`` without each ``bounds[g]:bounds[g + 1]`` of rows.

    Each subsample gets its own alpha and beta. Its sums are the total less the group's, so all of
    them together cost two passes over the features.
    """
    groups = [range(*span) for span in pairwise(bounds)]
    scores: dict[str, list[float]] = {'logme': [], 'u_logme': []}
    weights = np.empty((objects.class_count, 4, len(groups), features.shape[1]))
    for index, group in enumerate(groups):
        fit = Fit.of(moments - Moments.of(features, objects, group))
        weights[:, :, index] = fit.weights
        for name, values in scores.items():
            values.append(fit.evidence[name])

    totals = np.zeros(len(groups))
    for rows, ious in fitted_ious(features, objects, weights):
        ious[np.searchsorted(bounds, rows, side='right') - 1, np.arange(len(rows))] = 0
        totals += ious.sum(axis=1)
    return {**scores, 'iou_logme': (totals / (len(objects) - np.diff(bounds))).tolist()}
