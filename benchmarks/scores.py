"""All four scores against the usual way: one SVD, then a fixed point for each target column.

python benchmarks/scores.py [--objects N] [--channels N] [--classes N] [--repeats N]
"""

import argparse
import statistics
import time
import tracemalloc
from collections.abc import Callable

import numpy as np

from mmdet_omdet.ranking.scores.fit import score_all
from mmdet_omdet.ranking.scores.moments import Moments
from mmdet_omdet.ranking.scores.objects import Objects, corners

Scorer = Callable[[np.ndarray, Objects], dict[str, float]]


def make_target(count: int, channels: int, classes: int) -> tuple[np.ndarray, Objects]:
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=count)
    boxes = np.hstack([rng.uniform(0.2, 0.8, (count, 2)), rng.uniform(0.02, 0.4, (count, 2))])
    features = rng.standard_normal((count, channels), np.float32)
    features += (
        boxes @ rng.normal(size=(4, channels)) + rng.normal(size=(classes, channels))[labels]
    )
    return features, Objects.of(boxes, labels, np.tile([1333.0, 750.0], (count, 1)))


def ours(features: np.ndarray, objects: Objects) -> dict[str, float]:
    return score_all(features, objects, Moments.of(features, objects))


def usual(features: np.ndarray, objects: Objects) -> dict[str, float]:
    """One SVD serves all scores. Det-LogME is a sum of two of them, and costs nothing."""
    count = len(objects)
    left, singular, right = np.linalg.svd(features.astype(np.float64), full_matrices=False)

    def fixed_point(targets: np.ndarray) -> tuple[float, np.ndarray]:
        projected = left.T @ targets
        energy, columns = (projected**2).sum(axis=1), targets.shape[1]
        outside, values, ridge = (targets**2).sum() - energy.sum(), singular**2, 1.0
        for _ in range(100):
            freedom = columns * (values / (values + ridge)).sum()
            norm = (values * energy / (values + ridge) ** 2).sum()
            error = (energy / (1 + values / ridge) ** 2).sum() + outside
            alpha, beta = freedom / norm, (count * columns - freedom) / error
            ridge, previous = alpha / beta, ridge
            if abs(ridge / previous - 1) < 1e-3:
                break
        complexity = np.log1p(values / ridge).sum() / count
        misfit = (beta * error + alpha * norm) / (count * columns)
        weights = right.T @ (projected * (singular / (values + ridge))[:, None])
        return (np.log(beta / (2 * np.pi)) - complexity - misfit) / 2, weights

    def by_column(targets: np.ndarray) -> float:
        return float(np.mean([fixed_point(column[:, None])[0] for column in targets.T.copy()]))

    one_hot = np.eye(objects.class_count)[objects.labels]
    true = corners(objects.boxes)
    logme = by_column(one_hot) + by_column(true * np.tile(objects.image_sizes, 2))
    unified = (one_hot[:, :, None] * objects.boxes[:, None]).reshape(count, -1)
    u_logme, weights = fixed_point(unified)
    fitted = (features @ weights).reshape(count, -1, 4)[np.arange(count), objects.labels]
    fitted[:, 2:] = fitted[:, 2:].clip(min=0)
    found = corners(fitted)
    sides = np.minimum(found[:, 2:], true[:, 2:]) - np.maximum(found[:, :2], true[:, :2])
    shared = sides.clip(min=0).prod(axis=1)
    union = fitted[:, 2:].prod(axis=1) + objects.boxes[:, 2:].prod(axis=1) - shared
    return {'logme': logme, 'u_logme': u_logme, 'iou_logme': float(np.mean(shared / union))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--objects', type=int, default=350_000)
    parser.add_argument('--channels', type=int, default=256)
    parser.add_argument('--classes', type=int, default=11)
    parser.add_argument('--repeats', type=int, default=3)
    args = parser.parse_args()
    target = make_target(args.objects, args.channels, args.classes)

    scorers: dict[str, Scorer] = {'ours': ours, 'SVD and fixed points': usual}
    medians, results = [], []
    for name, scorer in scorers.items():
        tracemalloc.start()  # The warm-up doubles as the run whose memory is traced.
        results.append(scorer(*target))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        seconds = []
        for _ in range(args.repeats):
            start = time.perf_counter()
            scorer(*target)
            seconds.append(time.perf_counter() - start)
        medians.append(statistics.median(seconds))
        print(f'{name:22} {medians[-1]:7.3f} s {peak / 1e6:7.0f} MB of arrays beside the features')
    difference = max(abs(results[0][name] - value) for name, value in results[1].items())
    print(f'{medians[1] / medians[0]:.1f}x; the scores differ by at most {difference:.0e}')


if __name__ == '__main__':
    main()
