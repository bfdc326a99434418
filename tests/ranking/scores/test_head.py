import numpy as np
import pytest

from mmdet_omdet.ranking.points import BACKGROUND, IGNORED, POINTS_PER_IMAGE, Points
from mmdet_omdet.ranking.scores.head import FOLDS, RIDGE, head_score


def make_points(images, classes=(0, 3, 4), noise=1.0, seed=0):
    """Points, and features that are their answers plus noise."""
    rng = np.random.default_rng(seed)
    labels = rng.choice([IGNORED, *[BACKGROUND] * 3, *classes], images * POINTS_PER_IMAGE)
    log_reaches = rng.normal(2, 0.7, (len(labels), 4))
    answers = np.hstack([labels[:, None] == np.array(classes), log_reaches - 2])
    features = answers + noise * rng.normal(size=answers.shape)
    return features.astype(np.float32), Points(log_reaches[:, :2], labels, np.exp(log_reaches))


def plain_score(features, points, counted):
    """Fit by least squares, and measure one point at a time on the images ``counted``."""
    labels, images = points.labels, np.arange(len(features)) // POINTS_PER_IMAGE

    def predict(targets, used):
        result, inputs = np.zeros(targets.shape), np.c_[features, np.ones(len(features))]
        prior = np.sqrt(RIDGE) * np.eye(features.shape[1], inputs.shape[1])
        for fold in range(FOLDS):
            fit = used & (images % FOLDS != fold)
            padded = np.r_[targets[fit], np.zeros((len(prior), targets.shape[1]))]
            weights = np.linalg.lstsq(np.r_[inputs[fit], prior], padded, rcond=None)[0]
            result[images % FOLDS == fold] = inputs[images % FOLDS == fold] @ weights
        return result

    def iou(a, b):
        shared = (min(a[0], b[0]) + min(a[2], b[2])) * (min(a[1], b[1]) + min(a[3], b[3]))
        return shared / ((a[0] + a[2]) * (a[1] + a[3]) + (b[0] + b[2]) * (b[1] + b[3]) - shared)

    reaches = np.exp(predict(np.log(points.reaches), labels >= 0))
    known, scores = np.isin(images, counted) & (labels != IGNORED), []
    for label in set(labels[known]) - {BACKGROUND}:
        confidence = predict((labels == label)[:, None] * 1.0, labels != IGNORED)[:, 0]
        own = np.flatnonzero(known & (labels == label))
        ap = np.mean([(labels[known & (confidence >= confidence[i])] == label).mean() for i in own])
        scores.append(ap * np.mean([iou(reaches[i], points.reaches[i]) for i in own]))
    return np.mean(scores)


@pytest.mark.parametrize(('images', 'groups', 'classes'), [(9, 4, (0, 3, 4)), (2, 2, (7,))])
def test_it_equals_the_plain_definition_on_all_images_and_without_each_group(
    images, groups, classes
):
    features, points = make_points(images, classes)
    points.labels[:2] = 9  # A class that only one image has.
    features[:2] += 1
    score, subsamples = head_score(features, points, groups)
    assert score == pytest.approx(plain_score(features, points, range(images)), abs=1e-5)
    without = [[i for i in range(images) if i % groups != group] for group in range(groups)]
    assert subsamples == pytest.approx(
        [plain_score(features, points, kept) for kept in without], abs=1e-5
    )


def test_features_that_hold_the_answers_score_one():
    features, points = make_points(8, noise=0)
    assert head_score(100 * features, points, 4)[0] == pytest.approx(1, abs=1e-3)


def test_width_and_knowing_the_image_gain_nothing():
    features, points = make_points(12)
    score, _ = head_score(features, points, 4)
    noise = np.random.default_rng(1).normal(size=(len(features), 300)).astype(np.float32)
    assert head_score(np.hstack([features, noise]), points, 4)[0] < score

    images = np.arange(len(features)) // POINTS_PER_IMAGE
    is_object = points.labels >= 0
    points.labels[is_object] = np.random.default_rng(2).integers(3, size=12)[images[is_object]]
    names = np.eye(12, dtype=np.float32)[images]
    blind, _ = head_score(np.zeros_like(names), points, 4)
    assert head_score(names, points, 4)[0] == pytest.approx(blind, abs=0.01)


def test_the_subsamples_give_the_spread_between_fresh_samples():
    results = [head_score(*make_points(32, seed=seed), 16) for seed in range(40)]
    errors = [np.sqrt(15 * np.var(subsamples)) for _, subsamples in results]
    assert np.mean(errors) == pytest.approx(np.std([score for score, _ in results]), rel=0.3)
