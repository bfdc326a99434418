"""The paper's evaluation: every way to rank the zoo, against fine-tuned mAP."""

from dataclasses import asdict

import numpy as np

from mmdet_omdet.progress import progress
from mmdet_omdet.ranking.agreement import Agreement, Measure, agreement
from mmdet_omdet.ranking.confidence import det_logme
from mmdet_omdet.ranking.result import Evaluation, Ranking
from mmdet_omdet.storage.cache import Cache

# The weights of the paper's Figure 4, and the rows of its Tables 4 and 5.
MUS = (0, 0.2, 0.4, 0.6, 0.8, *range(1, 11))
STEPS = ('logme', 'border_norm', 'center_norm', 'joint_coordinates', 'u_logme', 'det_logme')
_AGREEMENTS = Cache('agreement', code=('ranking',), libraries=('numpy', 'scipy'), settings=())


def evaluate(ranking: Ranking) -> Evaluation | None:
    """Compare on the models that have a truth; None if these are fewer than two."""
    models = ranking.models
    truth = np.array([model.truth for model in models], float)

    def compare(values: list[float | None] | np.ndarray, on_subsets: bool) -> Agreement | None:
        scores = np.array(values, float)
        known = ~np.isnan(scores + truth)
        if known.sum() < 2:
            return None
        if on_subsets:
            return _remembered_agreement(scores[known], truth[known])
        return agreement(scores[known], truth[known], subsets=0)

    def compare_each(candidates: dict, on_subsets: bool = False) -> dict[str, Agreement]:
        items = progress(candidates.items(), 'Comparing with the truth')
        return {name: found for name, values in items if (found := compare(values, on_subsets))}

    columns = {name: [model.scores.get(name) for model in models] for name in ranking.score_names}
    # Open Images AP is on another scale, so its models are left out of this one ranking.
    coco_ap = [m.source_ap if (m.source_dataset or '').upper() == 'COCO' else None for m in models]
    static = {'coco_ap': coco_ap, 'parameters': [model.parameters for model in models]}
    rankings = compare_each({**columns, **static}, on_subsets=True)
    if not rankings:
        return None
    steps = {name: [(m.scores | m.ablations)[name] for m in models] for name in STEPS}
    u_logme, iou_logme = np.array(columns['u_logme']), np.array(columns['iou_logme'])
    weights = {f'{mu:g}': det_logme(u_logme, iou_logme, mu) for mu in MUS}
    return Evaluation(rankings, compare_each(steps), compare_each(weights))


def _remembered_agreement(scores: np.ndarray, truth: np.ndarray) -> Agreement:
    stored = _AGREEMENTS.get((scores, truth), lambda: asdict(agreement(scores, truth)))
    measures = {name: Measure(**stored[name]) for name in ('tau_w', 'tau', 'rel_at_1')}
    return Agreement(**stored | measures)
