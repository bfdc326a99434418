"""The scores and the cost of one model on one sample, which no other model affects."""

from dataclasses import asdict, dataclass, field

import numpy as np

from mmdet_omdet.ranking.points import Points
from mmdet_omdet.ranking.sample import Sample
from mmdet_omdet.ranking.scores.fit import score_all
from mmdet_omdet.ranking.scores.head import head_score
from mmdet_omdet.ranking.scores.laterals import balanced, merge_maps
from mmdet_omdet.ranking.scores.moments import Moments
from mmdet_omdet.ranking.scores.objects import in_row_space
from mmdet_omdet.ranking.scores.sfda import NotApplicable, sfda
from mmdet_omdet.ranking.scores.subsamples import score_subsamples
from mmdet_omdet.ranking.stored_features import CACHE, StoredFeatures, read_back, read_maps


@dataclass(frozen=True)
class Cost:
    """Of the part that gives the features: backbone and neck, on a typical image of the sample."""

    channels: int
    parameters: int
    gflops: float

    @staticmethod
    def key(fingerprint: str, sample: Sample) -> tuple:
        return 'cost', fingerprint, sample.typical_size

    @classmethod
    def read(cls, fingerprint: str, sample: Sample) -> 'Cost | None':
        stored = CACHE.read(cls.key(fingerprint, sample))
        return stored and cls(**stored)

    def write(self, fingerprint: str, sample: Sample) -> None:
        CACHE.write(self.key(fingerprint, sample), asdict(self))


@dataclass(frozen=True)
class ModelScores:
    """The scores of one model.

    Attributes:
        subsamples: Some of the scores on each subsample; empty for a sample of one image.
        not_applicable: The reason for each score that is absent.
    """

    cost: Cost
    scores: dict[str, float]
    subsamples: dict[str, list[float]]
    not_applicable: dict[str, str] = field(default_factory=dict)


def read_scores(fingerprint: str, sample: Sample, with_knas: bool) -> ModelScores | None:
    """The scores that ``score_model`` stored for the same arguments, or None."""
    stored = CACHE.read(('scores', fingerprint, sample.key, with_knas))
    return stored and ModelScores(**{**stored, 'cost': Cost(**stored['cost'])})


def score_model(fingerprint: str, sample: Sample, with_knas: bool) -> ModelScores:
    """Score a model whose features and cost are stored, and store the result."""
    features = StoredFeatures(
        [shard.features_key(fingerprint) for shard in sample.shards],
        [shard.object_count for shard in sample.shards],
    )
    objects, reduced = sample.objects, in_row_space(features)
    moments = Moments.of(reduced, objects)
    scores = score_all(reduced, objects, moments)
    subsamples, not_applicable = {}, {}
    if len(sample.sizes) > 1:
        subsamples = score_subsamples(reduced, objects, moments, sample.bounds)
        scores['head_score'], subsamples['head_score'] = _head_score(fingerprint, sample)
    else:
        not_applicable['head_score'] = 'The head score holds images out, and there is only one'
    try:
        scores['sfda'] = sfda(features, objects)
    except NotApplicable as reason:
        not_applicable['sfda'] = str(reason)
    if with_knas:
        from mmdet_omdet.ranking.scores.knas import knas  # The only score that needs torch.

        scores['knas'] = knas(features, objects)

    cost = Cost(**read_back(Cost.key(fingerprint, sample)))
    result = ModelScores(cost, scores, subsamples, not_applicable)
    CACHE.write(('scores', fingerprint, sample.key, with_knas), asdict(result))
    return result


def _head_score(fingerprint: str, sample: Sample) -> tuple[float, list[float]]:
    shards = [shard for shard in sample.shards if shard.has_points]
    stored = read_maps([shard.points_key(fingerprint) for shard in shards])
    maps = len(stored) // 2
    features = merge_maps(stored[:maps])
    grids = balanced([np.concatenate([*blocks()]) for blocks in stored[maps:]])
    points = Points.joined([own for shard in shards for own in shard.points()])
    return head_score(features, grids, points, groups=len(sample.bounds) - 1)
