"""SFDA (Shao et al., ECCV 2022): how well a regularised Fisher discriminant finds the classes.

The steps and constants are those of its authors' code, which reports the mean probability of the
right class where their paper sums its logarithm.
"""

from dataclasses import dataclass

import numpy as np

from mmdet_omdet.ranking.scores.objects import Block, Features, Objects, blocks, gram_of

SHRINKAGE_DECAY = 5.0
LEAST_SHRINKAGE = 1e-10


class NotApplicable(Exception):
    """The score has no meaning for these objects. The message says why."""


@dataclass
class _Scatter:
    """Running sums that give the class means and the covariance within classes."""

    gram: np.ndarray
    sums: np.ndarray
    counts: np.ndarray

    @classmethod
    def empty(cls, objects: Objects, channels: int) -> '_Scatter':
        sums = np.zeros((objects.class_count, channels))
        return cls(np.zeros((channels, channels)), sums, np.bincount(objects.labels))

    def add(self, block: Block, features: np.ndarray) -> None:
        self.gram += gram_of(features)
        for label, part in block.classes:
            self.sums[label] += features[part].sum(axis=0)

    @property
    def means(self) -> np.ndarray:
        return self.sums / self.counts[:, None]

    @property
    def within(self) -> np.ndarray:
        return (self.gram - self.sums.T @ self.means) / self.counts.sum()


class _Discriminant:
    def __init__(self, scatter: _Scatter, shrinkage: float) -> None:
        within, means = scatter.within, scatter.means
        sphere = np.eye(len(within)) * within.diagonal().mean()
        self.slopes = np.linalg.solve((1 - shrinkage) * within + shrinkage * sphere, means.T)
        self.offsets = np.log(scatter.counts) - (means * self.slopes.T).sum(axis=1) / 2

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        return _softmax(features @ self.slopes + self.offsets)


def sfda(features: Features, objects: Objects) -> float:
    """Fit, move each object toward the other classes as far as the fit doubts it, and fit again."""
    if objects.class_count < 2:
        raise NotApplicable('SFDA separates classes, and the target has only one')
    plain = _Scatter.empty(objects, features.shape[1])
    for block in blocks(features, objects):
        plain.add(block, block.features)
    spread = np.linalg.eigvalsh(plain.within)[-1]
    if spread <= 1e-12 * plain.gram.trace() / len(objects):
        raise NotApplicable('SFDA needs features that vary within a class')
    shrinkage = max(np.exp(-SHRINKAGE_DECAY * spread), LEAST_SHRINKAGE)
    first = _Discriminant(plain, shrinkage)
    others = (plain.means.sum(axis=0) - plain.means) / (objects.class_count - 1)

    def of_own_class(block: Block, probabilities: np.ndarray) -> np.ndarray:
        return np.take_along_axis(probabilities, objects.labels[block.rows, None], axis=1)

    def challenged(block: Block) -> np.ndarray:
        confidence = of_own_class(block, _softmax(first.probabilities(block.features)))
        return confidence * block.features + (1 - confidence) * others[objects.labels[block.rows]]

    mixed = _Scatter.empty(objects, features.shape[1])
    for block in blocks(features, objects):
        mixed.add(block, challenged(block))
    second = _Discriminant(mixed, shrinkage)
    total = sum(
        of_own_class(block, second.probabilities(challenged(block))).sum()
        for block in blocks(features, objects)
    )
    return float(total / len(objects))


def _softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)
