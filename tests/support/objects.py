"""Objects whose features hold their boxes and classes to a chosen degree."""

import numpy as np

from mmdet_omdet.ranking.scores.objects import Objects


def make_objects(count, channels, classes=3, noise=0.5, seed=0):
    """Features, cxcywh boxes and labels. The map from objects to features ignores ``seed``."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(count) % classes)
    boxes = np.hstack([rng.uniform(0.3, 0.7, (count, 2)), rng.uniform(0.1, 0.5, (count, 2))])
    mixing = np.random.default_rng(12345).normal(size=(4 * classes, channels))
    features = unified_labels(boxes, labels, classes) @ mixing
    return features + noise * rng.normal(size=features.shape), boxes, labels


def unified_labels(boxes, labels, classes):
    """Eq. 4, written out."""
    unified = np.zeros((len(boxes), classes, 4))
    unified[np.arange(len(boxes)), labels] = boxes
    return unified.reshape(len(boxes), -1)


def as_objects(boxes, labels, size=(640, 480)):
    return Objects.of(boxes, labels, np.tile(size, (len(boxes), 1)))
