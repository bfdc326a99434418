import numpy as np
import pytest
from scipy import stats
from support.objects import as_objects, make_objects

from mmdet_omdet.ranking.confidence import confidence, det_logme
from mmdet_omdet.ranking.scores.fit import score_all
from mmdet_omdet.ranking.scores.moments import Moments
from mmdet_omdet.ranking.scores.subsamples import score_subsamples


def confidence_of_means(samples):
    """As if both scores were the mean of a (groups, models) array."""
    mean = samples.mean(axis=0)
    left_out = (samples.sum(axis=0) - samples) / (len(samples) - 1)
    scores = {'u_logme': mean, 'iou_logme': mean, 'det_logme': det_logme(mean, mean, 1)}
    return confidence(scores, {'u_logme': left_out, 'iou_logme': left_out}, 1, 'det_logme')


def test_det_logme_adds_both_scores_scaled_over_the_zoo():
    result = det_logme(np.array([1.0, 2, 5]), np.array([0.4, 0.2, 0.3]), mu=2)
    assert result == pytest.approx([0 + 2, 0.25 + 0, 1 + 1])


def test_rounding_noise_is_not_scaled_into_a_lead():
    assert det_logme(np.array([1.0, 2]), np.array([1, 1 - 1e-9]), 1).tolist() == [1, 2]
    assert det_logme(np.array([0.3]), np.array([0.2]), 1).tolist() == [2]


def test_the_interval_of_a_mean_is_students():
    samples = np.random.default_rng(0).normal(size=(8, 1))
    expected = stats.ttest_1samp(samples[:, 0], 0).confidence_interval()
    assert confidence_of_means(samples).intervals['u_logme'][0] == pytest.approx(expected, abs=0.04)


def test_a_steady_lead_counts_even_where_the_intervals_overlap():
    rng = np.random.default_rng(0)
    images = rng.normal(size=(20, 1))
    result = confidence_of_means(images + [0.1, 0] + rng.normal(0, 0.01, (20, 2)))
    (low, _), (_, high) = result.intervals['u_logme']
    assert low < high
    assert result.chance_best.tolist() == [1, 0]
    assert result.contenders.tolist() == [True, False]


def test_tied_models_share_the_chance_of_being_best():
    images = np.random.default_rng(0).normal(size=(20, 1))
    result = confidence_of_means(images + [0, 0, -1])
    assert result.chance_best.tolist() == [0.5, 0.5, 0]
    assert result.contenders.tolist() == [True, True, False]


def test_the_chances_are_those_of_the_score_that_orders():
    images = np.random.default_rng(0).normal(0, 0.001, size=(20, 1))
    scores = dict.fromkeys(['u_logme', 'iou_logme'], np.array([0.1, 0.2]))
    scores['head_score'] = np.array([0.2, 0.1])
    parts = {name: values + images for name, values in scores.items()}
    scores['det_logme'] = np.array([0, 2])
    assert confidence(scores, parts, 1, 'head_score').chance_best.tolist() == [1, 0]
    assert confidence(scores, parts, 1, 'det_logme').contenders.tolist() == [False, True]


def test_intervals_cover_the_mean_score_of_fresh_samples():
    names = ['logme', 'u_logme', 'iou_logme']
    values, intervals = [], []
    for seed in range(60):
        features, boxes, labels = make_objects(200, 16, seed=seed)
        objects = as_objects(boxes, labels)
        moments = Moments.of(features, objects)
        scores = {k: np.array([v]) for k, v in score_all(features, objects, moments).items()}
        parts = score_subsamples(features, objects, moments, range(0, 201, 20))
        parts = {name: np.array(part)[:, None] for name, part in parts.items()}
        result = confidence({**scores, 'det_logme': np.array([2])}, parts, 1, 'det_logme')
        values.append([scores[name][0] for name in names])
        intervals.append([result.intervals[name][0] for name in names])
    low, high = np.moveaxis(intervals, -1, 0)
    mean = np.mean(values, axis=0)
    assert (((low < mean) & (mean < high)).mean(axis=0) > 0.87).all()
    assert ((high - low).mean(axis=0) < 7 * np.std(values, axis=0)).all()
