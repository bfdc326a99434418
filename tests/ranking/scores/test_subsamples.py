import numpy as np
import pytest
from support.objects import as_objects, make_objects

from mmdet_omdet.ranking.scores.fit import score_all
from mmdet_omdet.ranking.scores.moments import Moments
from mmdet_omdet.ranking.scores.subsamples import score_subsamples


@pytest.mark.parametrize('channels', [6, 45, 70])
def test_a_subsample_scores_as_its_objects_do_alone(channels):
    features, boxes, labels = make_objects(50, channels)
    labels[12:14] = 3  # A class that one subsample loses.
    bounds = [0, 11, 20, 21, 50]
    objects = as_objects(boxes, labels)
    scores = score_subsamples(features, objects, Moments.of(features, objects), bounds)
    for group in range(4):
        kept = np.r_[: bounds[group], bounds[group + 1] : 50]
        part = as_objects(boxes[kept], labels[kept])
        alone = score_all(features[kept], part, Moments.of(features[kept], part))
        for name, values in scores.items():
            assert values[group] == pytest.approx(alone[name], abs=1e-5), name
