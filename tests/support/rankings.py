"""Rankings of made-up scores, for testing what comes after the scores."""

import numpy as np

from mmdet_omdet.ranking.model_scores import Cost, ModelScores
from mmdet_omdet.ranking.ordering import ABLATIONS, order_models
from mmdet_omdet.ranking.result import TargetSummary
from mmdet_omdet.zoo.entries import ZooEntry


def make_ranking(
    qualities,
    noise=1e-3,
    target='target',
    skipped=(),
    mu=1.0,
    images=10,
    order_by='det_logme',
    head_of=float,
):
    """Each score of a model, given by name or ``ZooEntry``, is its quality in 0..1."""
    scored = []
    for index, (entry, quality) in enumerate(qualities.items()):
        names = ('logme', 'u_logme', 'iou_logme')
        errors = np.random.default_rng(round(quality * 1e6)).normal(0, noise, images)
        scores = dict.fromkeys((*names, *ABLATIONS), quality)
        subsamples = dict.fromkeys(names, (quality + errors).tolist()) if images > 1 else {}
        if images > 1:
            scores['head_score'] = head_of(quality)
            subsamples['head_score'] = (head_of(quality) + errors).tolist()
        cost = Cost(8, 10**6 * (index + 1), 10.0 * (index + 1))
        entry = ZooEntry(entry) if isinstance(entry, str) else entry
        scored.append((entry, ModelScores(cost, scores, subsamples)))
    sizes = {'0 to 8': 50}
    summary = TargetSummary(
        target, 'COCO', 'train', images, 99, 50, '64x64', (64, 64), {target: 50}, sizes, [target]
    )
    return order_models(scored, list(skipped), summary, mu, order_by)
