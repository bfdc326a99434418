"""How well a ranking agrees with fine-tuned mAP: Kendall's tau, weighted and plain, and Rel@1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice

import numpy as np

PAPER_SUBSETS = math.comb(33, 22) // 100
CHUNK = 4096


@dataclass(frozen=True)
class Measure:
    """One measure over all models (None where all tie), and its mean and deviation over subsets."""

    value: float | None
    mean: float | None = None
    deviation: float | None = None


@dataclass(frozen=True)
class Agreement:
    """``tau_w`` is SciPy's ``weightedtau``; ``tau`` is tau-b, which is Eq. 1 where nothing ties.

    Attributes:
        models: How many models have both a score and a truth.
        subsets, subset_size: What the means and deviations are over; 0 if they were left out.
    """

    models: int
    tau_w: Measure
    tau: Measure
    rel_at_1: Measure
    subsets: int = 0
    subset_size: int = 0


def agreement(scores: np.ndarray, truth: np.ndarray, subsets: int = PAPER_SUBSETS) -> Agreement:
    """Compare over all models, and over at most ``subsets`` sets of two thirds of them."""
    count = len(scores)
    pairs = _Pairs(scores, truth)
    whole = pairs.measure(np.ones((1, count)))[:, 0]
    values = [None if np.isnan(value) else float(value) for value in whole]
    if not subsets or count < 3:
        return Agreement(count, Measure(values[0]), Measure(values[1]), Measure(values[2]))

    size = round(count * 2 / 3)
    sums, squares, drawn = np.zeros(3), np.zeros(3), 0
    for members in subset_masks(count, size, subsets):
        # A subset in which everything ties shows no agreement.
        measured = np.nan_to_num(pairs.measure(members)).astype(np.float64)
        sums += measured.sum(axis=1)
        squares += (measured**2).sum(axis=1)
        drawn += len(members)
    means = sums / drawn
    deviations = np.sqrt((squares / drawn - means**2).clip(min=0))
    tau_w, tau, rel_at_1 = (
        Measure(None) if value is None else Measure(value, float(mean), float(deviation))
        for value, mean, deviation in zip(values, means, deviations, strict=True)
    )
    return Agreement(count, tau_w, tau, rel_at_1, drawn, size)


def subset_masks(count: int, size: int, most: int) -> Iterator[np.ndarray]:
    """Rows of 0 and 1: every ``size``-of-``count`` subset, or a seeded sample of ``most``."""
    if math.comb(count, size) <= most:
        left_out = combinations(range(count), count - size)
        while chunk := list(islice(left_out, CHUNK)):
            members = np.ones((len(chunk), count), np.float32)
            np.put_along_axis(members, np.array(chunk), 0, axis=1)
            yield members
        return
    rng = np.random.default_rng(0)
    for start in range(0, most, CHUNK):
        members = rng.random((count, min(CHUNK, most - start)), np.float32)
        wanted = np.full(members.shape[1], size, np.float32)
        # Selection sampling: each model joins with the chance of places left over models left.
        for model in range(count):
            members[model] = members[model] < wanted / (count - model)
            wanted -= members[model]
        yield members.T


class _Pairs:
    """Relations between every two models. Times a subset's mask, each counts within the subset."""

    def __init__(self, scores: np.ndarray, truth: np.ndarray) -> None:
        by_score = np.sign(scores[:, None] - scores)
        by_truth = np.sign(truth[:, None] - truth)
        by_position = -np.sign(np.arange(len(scores))[:, None] - np.arange(len(scores)))
        relations = [
            by_score * by_truth,
            by_score != 0,
            by_truth != 0,
            by_score > 0,
            # Who comes first, in each of the two orders whose tau_w are averaged.
            4 * by_score + 2 * by_truth + by_position > 0,
            4 * by_truth + 2 * by_score + by_position > 0,
        ]
        self.relations = np.stack(relations).transpose(0, 2, 1).astype(np.float32)
        self.truth = truth

    def measure(self, subsets: np.ndarray) -> np.ndarray:
        """(3, subsets) tau_w, tau and Rel@1; NaN where one is undefined."""
        members = np.ascontiguousarray(subsets.T)
        counts = self.relations @ members
        pair_counts, better, ranks = counts[:3], counts[3], counts[4:]

        def tau(weights: np.ndarray) -> np.ndarray:
            agreeing, scored, true = np.einsum('kms,ms->ks', pair_counts, weights)
            return agreeing / np.sqrt(scored * true)

        chosen = members * (better == 0)
        truth = self.truth.astype(members.dtype)
        best = (members * truth[:, None]).max(axis=0)
        with np.errstate(invalid='ignore'):
            weighted = sum(tau(members / (rank + 1)) for rank in ranks) / 2
            return np.stack([weighted, tau(members), truth @ chosen / chosen.sum(0) / best])
