from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kendalltau, weightedtau

from mmdet_omdet.ranking.agreement import agreement, subset_masks


def reference(scores, truth):
    chosen = truth[scores == scores.max()].mean() / truth.max()
    return weightedtau(scores, truth).statistic, kendalltau(scores, truth).statistic, chosen


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 6)), min_size=2, max_size=12))
def test_measures_agree_with_scipy_also_on_ties(pairs):
    scores, truth = np.array(pairs, float).T
    result = agreement(scores, truth, subsets=0)
    expected = [None if np.isnan(x) else pytest.approx(x) for x in reference(scores, truth)]
    assert [result.tau_w.value, result.tau.value, result.rel_at_1.value] == expected


def test_a_small_zoo_is_measured_on_every_subset_of_two_thirds():
    rng = np.random.default_rng(0)
    scores, truth = rng.normal(size=9).round(1), rng.uniform(0.2, 0.5, 9)
    each = np.array([reference(scores[[*s]], truth[[*s]]) for s in combinations(range(9), 6)])
    result = agreement(scores, truth)
    measures = [result.tau_w, result.tau, result.rel_at_1]
    assert (result.subsets, result.subset_size) == (84, 6)
    assert [measure.mean for measure in measures] == pytest.approx(each.mean(axis=0), abs=1e-6)
    assert [measure.deviation for measure in measures] == pytest.approx(each.std(axis=0), abs=1e-6)


def test_33_models_are_measured_on_the_papers_number_of_subsets():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0.2, 0.5, 33)
    result = agreement(truth + rng.normal(0, 0.1, 33), truth)
    assert (result.subsets, result.subset_size) == (1_935_367, 22)
    # Every pair is equally likely to be in a subset, so the plain tau is unbiased.
    assert result.tau.mean == pytest.approx(result.tau.value, abs=3e-4)


def test_sampled_subsets_are_uniform():
    masks = np.concatenate(list(subset_masks(33, 22, 50_000)))
    assert (masks.sum(axis=1) == 22).all()
    together = masks.T @ masks / len(masks)
    assert together.diagonal() == pytest.approx(22 / 33, abs=0.01)
    assert together[np.triu_indices(33, 1)] == pytest.approx(22 * 21 / 33 / 32, abs=0.01)


def test_tied_scores_and_zero_truth_give_none_instead_of_nan():
    tied = agreement(np.ones(4), np.array([0.1, 0.2, 0.3, 0.4]))
    assert (tied.tau_w.value, tied.tau.mean) == (None, None)
    assert tied.rel_at_1.value == pytest.approx(0.25 / 0.4)
    assert agreement(np.arange(4.0), np.zeros(4)).rel_at_1.value is None
