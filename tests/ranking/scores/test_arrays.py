import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely import box as rectangle
from support.evidence import direct_evidence, direct_logme
from support.objects import make_objects, unified_labels

from mmdet_omdet.errors import UserError
from mmdet_omdet.ranking import iou_logme, logme, u_logme
from mmdet_omdet.ranking.scores import arrays, objects

SHAPES = [(90, 12), (30, 30), (25, 80), (6, 300)]


def direct_iou(features, boxes, labels):
    unified = unified_labels(boxes, labels, labels.max() + 1)
    _, ridge = direct_evidence(features, unified)
    kernel = features @ features.T
    fitted = kernel @ np.linalg.solve(kernel + ridge * np.eye(len(kernel)), unified)

    def shape(cx, cy, w, h):
        w, h = max(w, 0), max(h, 0)
        return rectangle(cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2)

    ious = []
    for row, box, label in zip(fitted, boxes, labels, strict=True):
        ours, true = shape(*row[4 * label : 4 * label + 4]), shape(*box)
        shared = ours.intersection(true).area if ours.area else 0
        ious.append(shared / (ours.area + true.area - shared))
    return np.mean(ious)


@pytest.mark.parametrize('shape', SHAPES)
@pytest.mark.parametrize('noise', [0.05, 3.0])
def test_scores_agree_with_a_direct_maximisation(shape, noise):
    features, boxes, labels = make_objects(*shape, noise=noise)
    unified, _ = direct_evidence(features, unified_labels(boxes, labels, 3))
    assert logme(features, boxes) == pytest.approx(direct_logme(features, boxes), abs=1e-5)
    assert u_logme(features, boxes, labels) == pytest.approx(unified, abs=1e-5)
    expected = direct_iou(features, boxes, labels)
    assert iou_logme(features, boxes, labels) == pytest.approx(expected, abs=1e-4)


def test_the_higher_of_two_peaks_is_found():
    # One strong direction explains a little, and one very weak direction nearly all the rest.
    rng = np.random.default_rng(0)
    basis, _ = np.linalg.qr(rng.normal(size=(60, 3)))
    features = basis[:, :2] * [1, 1e-3]
    target = basis @ [1, 1, 0.2]
    kernel = features @ features.T

    def evidence(ridge):
        covariance = kernel / ridge + np.eye(60)
        variance = target @ np.linalg.solve(covariance, target) / 60
        return -(np.log(2 * np.pi * np.e * variance) + np.linalg.slogdet(covariance)[1] / 60) / 2

    curve = np.array([evidence(ridge) for ridge in np.logspace(-10, 2, 1200)])
    assert ((curve[1:-1] > curve[:-2]) & (curve[1:-1] > curve[2:])).sum() == 2
    assert logme(features, target) == pytest.approx(curve.max(), abs=1e-4)


def test_noise_in_many_channels_scores_as_noise():
    rng = np.random.default_rng(0)
    target = rng.normal(size=50)
    chance = -np.log(2 * np.pi * np.e * np.mean(target**2)) / 2
    assert logme(rng.normal(size=(50, 512)), target) == pytest.approx(chance, abs=0.03)


@given(st.integers(2, 40), st.integers(1, 40), st.integers(-6, 6), st.integers(0, 99))
def test_scale_order_and_class_ids_change_no_score(count, channels, exponent, seed):
    features, boxes, labels = make_objects(count, channels, seed=seed)
    order = np.random.default_rng(seed).permutation(count)
    changed = features[order] * 10.0**exponent, boxes[order], np.array([40, -3, 7])[labels[order]]
    assert logme(*changed[:2]) == pytest.approx(logme(features, boxes), abs=1e-5)
    assert logme(changed[0], changed[2]) == pytest.approx(logme(features, labels), abs=1e-5)
    for score in (u_logme, iou_logme):
        assert score(*changed) == pytest.approx(score(features, boxes, labels), abs=1e-5)


def test_class_ids_score_as_their_one_hot_columns_whatever_the_gaps():
    features, _, labels = make_objects(60, 8)
    expected = direct_logme(features, np.eye(3)[labels])
    assert logme(features, labels) == pytest.approx(expected, abs=1e-5)
    assert logme(features, np.eye(9)[labels * 4]) == pytest.approx(expected, abs=1e-5)


def test_the_size_of_a_block_changes_no_score(monkeypatch):
    data = make_objects(200, 10)
    whole = logme(*data[:2]), u_logme(*data), iou_logme(*data)
    monkeypatch.setattr(objects, 'BLOCK_ROWS', 7)
    monkeypatch.setattr(arrays, 'BLOCK_ROWS', 7)
    assert (logme(*data[:2]), u_logme(*data), iou_logme(*data)) == pytest.approx(whole, abs=1e-9)


@pytest.mark.parametrize('case', ['duplicates', 'zeros', 'constant', 'one object', 'exact'])
def test_degenerate_features_give_finite_scores(case):
    features, boxes, labels = make_objects(12, 40)
    features, boxes, labels = {
        'duplicates': (np.tile(features, (9, 1)), np.tile(boxes, (9, 1)), np.tile(labels, 9)),
        'zeros': (features * 0, boxes, labels),
        'constant': (np.ones_like(features), boxes, labels),
        'one object': (features[:1], boxes[:1], labels[:1]),
        'exact': (boxes, boxes, labels * 0),
    }[case]
    assert np.isfinite([logme(features, boxes), u_logme(features, boxes, labels)]).all()
    assert 0 <= iou_logme(features, boxes, labels) <= 1


@pytest.mark.parametrize('shape', [(30, 5), (5, 30)])
@pytest.mark.parametrize('value', [np.nan, np.inf])
def test_non_finite_features_are_named(shape, value):
    features, boxes, labels = make_objects(*shape)
    features[3, 2] = value
    with pytest.raises(UserError, match='features hold NaN or infinity'):
        logme(features, boxes)
    with pytest.raises(UserError, match='features hold NaN or infinity'):
        iou_logme(features, boxes, labels)


def test_mistaken_arguments_are_named():
    features, boxes, labels = make_objects(10, 4)
    with pytest.raises(UserError, match='divide by the width'):
        u_logme(features, boxes * 640, labels)
    with pytest.raises(UserError, match='one row for each of the 10'):
        u_logme(features, boxes, labels[:9])
    with pytest.raises(UserError, match='not empty'):
        logme(features[:0], boxes[:0])
    with pytest.raises(UserError, match='all zero'):
        logme(features, np.zeros(10))


def test_the_scores_need_no_torch():
    code = 'import sys, mmdet_omdet.ranking; sys.exit("torch" in sys.modules)'
    assert subprocess.run([sys.executable, '-c', code]).returncode == 0
