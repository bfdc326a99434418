"""Det-LogME (Eq. 7), and how far a ranking would move on other images of the same kind.

Each subsample leaves out one group of images, the same for every model. Their spread gives the
scores' joint sampling error (the grouped jackknife), and rankings are drawn from that.
"""

from dataclasses import dataclass

import numpy as np

LEVEL = 0.95
DRAWS = 10_000
# Scores are computed to about this much. Min-max scaling must not blow up a smaller difference.
TIE = 1e-6


@dataclass(frozen=True)
class Confidence:
    """Per model, in the order given.

    Attributes:
        intervals: For each score, (models, 2) bounds at ``LEVEL``.
        chance_best: The share of drawn rankings that the model leads.
        contenders: The winner, and the fewest models whose chances add up to ``LEVEL``.
    """

    intervals: dict[str, np.ndarray]
    chance_best: np.ndarray
    contenders: np.ndarray


def det_logme(u_logme: np.ndarray, iou_logme: np.ndarray, mu: float) -> np.ndarray:
    """Eq. 7 over the last axis, the zoo. Where all models tie, each is the best: 1."""

    def scaled(scores: np.ndarray) -> np.ndarray:
        behind = scores.max(axis=-1, keepdims=True) - scores
        behind[behind < TIE] = 0
        return 1 - behind / np.maximum(behind.max(axis=-1, keepdims=True), TIE)

    # Sums that are equal but for rounding must tie.
    return (scaled(u_logme) + mu * scaled(iou_logme)).round(10)


def confidence(
    scores: dict[str, np.ndarray], subsamples: dict[str, np.ndarray], mu: float, ordered_by: str
) -> Confidence:
    """Draw rankings around the measured one.

    Args:
        scores: (models,) values of each score on all images.
        subsamples: (groups, models) values of the same scores without each group.
        ordered_by: The score by which a model is best.
    """
    groups = len(subsamples['u_logme'])
    rng = np.random.default_rng(0)
    # One set of Student's t multipliers keeps the errors' correlation across scores and models.
    multipliers = rng.normal(size=(DRAWS, groups)) * np.sqrt((groups - 1) / groups)
    multipliers /= np.sqrt(rng.chisquare(groups - 1, (DRAWS, 1)) / (groups - 1))
    draws = {
        name: scores[name] + multipliers @ (values - values.mean(axis=0))
        for name, values in subsamples.items()
    }
    draws['det_logme'] = det_logme(draws['u_logme'], draws['iou_logme'], mu)

    tail = (1 - LEVEL) / 2
    intervals = {}
    for name, values in draws.items():
        low, high = np.quantile(values, [tail, 1 - tail], axis=0)
        # Scaling pins the best model to the top of its range, where few draws may reach.
        bounds = [np.minimum(low, scores[name]), np.maximum(high, scores[name])]
        intervals[name] = np.stack(bounds, axis=1)
        if name in ('head_score', 'iou_logme'):
            intervals[name] = intervals[name].clip(0, 1)

    drawn = draws[ordered_by]
    leads = drawn >= drawn.max(axis=1, keepdims=True) - TIE
    chances = (leads / leads.sum(axis=1, keepdims=True)).mean(axis=0)
    likelier = (chances * (chances > chances[:, None])).sum(axis=1)
    is_winner = scores[ordered_by] >= scores[ordered_by].max() - TIE
    return Confidence(intervals, chances, contenders=is_winner | (likelier < LEVEL))
