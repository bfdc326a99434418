"""Order a zoo's models by their scores, and say what follows from that order."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from mmdet_omdet.ranking.confidence import TIE, Confidence, confidence, det_logme
from mmdet_omdet.ranking.model_scores import ModelScores
from mmdet_omdet.ranking.result import RankedModel, Ranking, Skipped, TargetSummary
from mmdet_omdet.ranking.sample import HEAD_IMAGES
from mmdet_omdet.zoo.entries import ZooEntry

ABLATIONS = ('border_norm', 'center_norm', 'joint_coordinates')
# With fewer objects per channel, a linear map can learn the boxes by heart.
OBJECTS_PER_CHANNEL = 4


def order_models(
    scored: Sequence[tuple[ZooEntry, ModelScores]],
    skipped: list[Skipped],
    target: TargetSummary,
    mu: float,
    order_by: str,
) -> Ranking:
    """Rank by ``order_by``, or by Det-LogME where that is absent. Ties keep the zoo's order."""
    by_model = [model for _, model in scored]
    scores: dict[str, np.ndarray] = {
        name: np.array([model.scores[name] for model in by_model])
        for name in ('head_score', 'logme', 'u_logme', 'iou_logme')
        if name in by_model[0].scores
    }
    scores['det_logme'] = combined = det_logme(scores['u_logme'], scores['iou_logme'], mu)
    subsamples = {
        name: np.transpose([model.subsamples[name] for model in by_model])
        for name in by_model[0].subsamples
    }
    ordered_by = order_by if order_by in scores else 'det_logme'
    sure = confidence(scores, subsamples, mu, ordered_by) if subsamples else None
    ranks = 1 + (scores[ordered_by] > scores[ordered_by][:, None] + TIE).sum(axis=1)

    models = [
        _ranked(*scored[index], int(ranks[index]), float(combined[index]), sure, index)
        for index in map(int, np.argsort(ranks, kind='stable'))
    ]
    contenders = {
        entry.name
        for index, (entry, _) in enumerate(scored)
        if sure is None or sure.contenders[index]
    }
    leaders = [model for model in models if model.name in contenders]
    names = [model.name for model in leaders]
    verdict = _verdict(models, leaders, target, ordered_by)
    return Ranking(target, mu, ordered_by, models, skipped, names, verdict, _notes(models, target))


def _ranked(
    entry: ZooEntry,
    model: ModelScores,
    rank: int,
    combined: float,
    sure: Confidence | None,
    index: int,
) -> RankedModel:
    scores = {**model.scores, 'det_logme': combined}
    intervals = {
        name: (float(bounds[index, 0]), float(bounds[index, 1]))
        for name, bounds in (sure.intervals if sure else {}).items()
    }
    return RankedModel(
        name=entry.name,
        rank=rank,
        scores={name: value for name, value in scores.items() if name not in ABLATIONS},
        intervals=intervals,
        chance_best=float(sure.chance_best[index]) if sure else None,
        ablations={name: scores[name] for name in ABLATIONS},
        not_applicable=model.not_applicable,
        **asdict(model.cost),
        scheme=entry.scheme,
        source_dataset=entry.source_dataset,
        type=entry.type,
        source_ap=entry.source_ap,
    )


def _verdict(
    models: list[RankedModel], leaders: list[RankedModel], target: TargetSummary, ordered_by: str
) -> str:
    winner = models[0]
    if len(models) == 1:
        return f'{winner.name} is the only model scored, so there is nothing to compare it with.'
    if winner.chance_best is None:
        return f'{winner.name} scores highest, but one image cannot say how sure that is.'
    if len(leaders) == 1:
        return f'{winner.name} leads clearly ({winner.chance_best:.0%} chance of scoring best).'
    names = ', '.join(model.name for model in leaders[:-1]) + f' and {leaders[-1].name}'
    cheapest = min(leaders, key=lambda model: model.gflops)
    most = HEAD_IMAGES if ordered_by == 'head_score' else target.available_images
    verdict = f'{names} cannot be told apart on {min(target.images, most)} images.'
    if cheapest.gflops < max(model.gflops for model in leaders):
        verdict += f' The cheapest of them to run is {cheapest.name}.'
    if target.images < min(target.available_images, most):
        verdict += ' `omdet rank` with a larger --max-images may separate them.'
    return verdict


def _notes(models: list[RankedModel], target: TargetSummary) -> list[str]:
    notes = sorted({f'{why}.' for model in models for why in model.not_applicable.values()})
    widths = [model.channels for model in models]
    if target.objects < OBJECTS_PER_CHANNEL * max(widths):
        effect = 'favours wide features' if len(set(widths)) > 1 else 'is inflated'
        notes.append(
            f'{target.objects:,} objects are few for features of up to {max(widths)} channels, so '
            f'IoU-LogME {effect}.'
        )
    return notes
