import numpy as np
import pytest

from mmdet_omdet.ranking.points import (
    BACKGROUND,
    IGNORED,
    OBJECT,
    POINTS_PER_IMAGE,
    PROPOSALS_PER_IMAGE,
    Points,
)
from mmdet_omdet.ranking.scores.head import FOLDS, RIDGE, head_score


def make_points(images, classes=(0, 3, 4), noise=1.0, seed=0):
    """Features and grids that are their answers plus noise, and the points."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice([IGNORED, *[BACKGROUND, OBJECT] * 3], images * POINTS_PER_IMAGE)
    corners = rng.uniform(0, 99, (images * PROPOSALS_PER_IMAGE, 2))
    sides, errors = rng.uniform(3, 50, corners.shape), rng.uniform(-0.3, 0.3, (len(corners), 4))
    proposals = np.hstack([corners, corners + sides])
    objects = proposals + np.tile(sides, 2) * errors
    points = Points(None, kinds, proposals, objects, rng.choice(classes, len(objects)))
    answers = kinds[:, None] == OBJECT, 5 * errors
    return *((a + noise * rng.normal(size=a.shape)).astype(np.float32) for a in answers), points


def plain_fit(features, targets, used, images):
    """Least squares with a prior, for each fold from the others."""
    result, inputs = np.zeros(targets.shape), np.c_[features, np.ones(len(features))]
    prior = np.sqrt(RIDGE) * np.eye(features.shape[1], inputs.shape[1])
    for fold in range(FOLDS):
        fit = used & (images % FOLDS != fold)
        padded = np.r_[targets[fit], np.zeros((len(prior), targets.shape[1]))]
        weights = np.linalg.lstsq(np.r_[inputs[fit], prior], padded, rcond=None)[0]
        result[images % FOLDS == fold] = inputs[images % FOLDS == fold] @ weights
    return result


def plain_ap(features, points, counted):
    is_object, images = points.kinds == OBJECT, np.arange(len(features)) // POINTS_PER_IMAGE
    known = np.isin(images, counted) & (points.kinds != IGNORED)
    sure = plain_fit(features, is_object[:, None], points.kinds != IGNORED, images)[:, 0]
    return np.mean([is_object[known & (sure >= level)].mean() for level in sure[known & is_object]])


def plain_iou(grids, points, counted):
    images, by_class = np.arange(len(grids)) // PROPOSALS_PER_IMAGE, {}
    sides = np.array([[x2 - x1, y2 - y1] * 2 for x1, y1, x2, y2 in points.proposals])
    errors = plain_fit(grids, (points.objects - points.proposals) / sides, images >= 0, images)
    for i in np.flatnonzero(np.isin(images, counted)):
        a, b = points.proposals[i] + sides[i] * errors[i], points.objects[i]
        shared = np.prod([max(min(a[k + 2], b[k + 2]) - max(a[k], b[k]), 0) for k in (0, 1)])
        union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
        by_class.setdefault(points.object_labels[i], []).append(shared / union)
    return np.mean([np.mean(ious) for ious in by_class.values()])


@pytest.mark.parametrize(('images', 'groups', 'classes'), [(9, 4, (0, 3, 4)), (2, 2, (7,))])
def test_it_equals_the_plain_definition_on_all_images_and_without_each_group(
    images, groups, classes
):
    features, grids, points = make_points(images, classes)
    points.object_labels[0] = 9  # A class that only one image has.
    score, subsamples = head_score(features, grids, points, groups)
    counted = [[i for i in range(images) if i % groups != out] for out in range(groups + 1)]
    expected = [
        plain_ap(features, points, own) ** (1 / 4) * plain_iou(grids, points, own)
        for own in counted
    ]
    assert [*subsamples, score] == pytest.approx(expected, abs=1e-5)


def test_features_that_hold_the_answers_score_one():
    features, grids, points = make_points(8, noise=0)
    assert head_score(100 * features, 100 * grids, points, 4)[0] == pytest.approx(1, abs=1e-3)


def test_width_and_knowing_the_image_gain_nothing():
    features, grids, points = make_points(12)
    score, _ = head_score(features, grids, points, 4)
    noise = np.random.default_rng(1).normal(size=(len(features), 300)).astype(np.float32)
    assert head_score(np.hstack([features, noise]), grids, points, 4)[0] < score
    assert head_score(features, np.hstack([grids, noise[: len(grids)]]), points, 4)[0] < score

    images = np.arange(len(features)) // POINTS_PER_IMAGE
    points.kinds[images % 3 == 0] = OBJECT
    names = np.eye(12, dtype=np.float32)[images]
    blind, _ = head_score(np.zeros_like(names), grids, points, 4)
    assert head_score(names, grids, points, 4)[0] == pytest.approx(blind, abs=0.01)


def test_the_subsamples_give_the_spread_between_fresh_samples():
    results = [head_score(*make_points(32, seed=seed), 16) for seed in range(40)]
    errors = [np.sqrt(15 * np.var(subsamples)) for _, subsamples in results]
    assert np.mean(errors) == pytest.approx(np.std([score for score, _ in results]), rel=0.3)
