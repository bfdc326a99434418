import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import multivariate_normal
from support.objects import as_objects, make_objects

from mmdet_omdet.ranking.scores import objects as walking
from mmdet_omdet.ranking.scores.knas import fresh_head, knas
from mmdet_omdet.ranking.scores.sfda import NotApplicable, sfda


def posterior(features, labels, shrinkage=None):
    """Bayes' rule over Gaussian classes with one shrunk covariance."""
    means = np.stack([features[labels == k].mean(axis=0) for k in range(3)])
    within = np.cov((features - means[labels]).T, bias=True)
    shrinkage = shrinkage or np.exp(-5 * np.linalg.norm(within, 2))
    shared = (1 - shrinkage) * within + shrinkage * np.trace(within) / 6 * np.eye(6)
    joint = [
        multivariate_normal(means[k], shared).pdf(features) * np.mean(labels == k) for k in range(3)
    ]
    return np.transpose(joint / np.sum(joint, axis=0)), means, shrinkage


def test_sfda_is_the_posterior_after_the_confidence_mix(monkeypatch):
    monkeypatch.setattr(walking, 'BLOCK_ROWS', 16)
    features, boxes, labels = make_objects(80, 6, noise=2)
    features, rows = features / 5, np.arange(80)
    first, means, shrinkage = posterior(features, labels)
    confidence = softmax(first, axis=1)[rows, labels, None]
    others = np.stack([np.delete(means, k, axis=0).mean(axis=0) for k in labels])
    second, _, _ = posterior(confidence * features + (1 - confidence) * others, labels, shrinkage)
    assert 0.05 < shrinkage < 0.95
    assert sfda(features, as_objects(boxes, labels)) == pytest.approx(second[rows, labels].mean())


def test_sfda_says_why_it_does_not_apply():
    features, boxes, labels = make_objects(9, 4)
    with pytest.raises(NotApplicable, match='only one'):
        sfda(features, as_objects(boxes, labels * 0))
    with pytest.raises(NotApplicable, match='vary within a class'):
        sfda(features, as_objects(boxes, np.arange(9)))


def test_sfda_is_finite_with_fewer_objects_than_channels():
    features, boxes, labels = make_objects(12, 200, noise=30)
    assert 0 <= sfda(features, as_objects(boxes, labels)) <= 1


def test_knas_is_the_mean_of_the_gram_matrix_of_gradients(monkeypatch):
    monkeypatch.setattr(walking, 'BLOCK_ROWS', 4)
    features, boxes, labels = make_objects(10, 5)
    head = fresh_head(5, 3)
    weights = [layer.weight for layer in head[::2]]
    gradients = []
    for row, box, label in zip(features, boxes, labels, strict=True):
        output = head(torch.tensor(row))
        loss = (output[:4] - torch.tensor(box)).abs().sum() - output[4:].log_softmax(0)[label]
        gradients.append(torch.autograd.grad(loss, weights))
    layers = [torch.stack(layer).flatten(1) for layer in zip(*gradients, strict=True)]
    expected = np.mean([(layer @ layer.T).mean().item() for layer in layers])
    assert knas(features, as_objects(boxes, labels)) == pytest.approx(expected)
