"""Run several models on the same images, and what they have in common only once.

Most detectors freeze the stem and first stage of an ImageNet backbone, so in a zoo these are the
same in many models. They also have the largest maps.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from torch import Tensor

from mmdet_omdet.ranking.features.extractor import Extractor
from mmdet_omdet.ranking.features.steps import Step
from mmdet_omdet.zoo.normalisation import Sizes


def describe_jointly(
    extractors: Sequence[Extractor],
    images: Tensor,
    boxes: Sequence[Tensor],
    sizes: Sizes | None,
    points: Tensor | None,
) -> list[list[Tensor]]:
    """For each extractor the boxes' features and, from the same pass, its maps at the points."""
    features: dict[Extractor, list[Tensor]] = {}

    def steps(member: Extractor) -> list[Step]:
        return member.steps if points is None else member.point_steps

    def descend(members: list[Extractor], maps: list[Tensor], depth: int) -> None:
        """``members`` agree on their first ``depth`` steps, which gave ``maps``."""
        for member in members:
            if len(steps(member)) == depth:
                at_points = [] if points is None else member.describe_points(maps, points)
                features[member] = [member.describe(maps, boxes), *at_points]
        unfinished = [member for member in members if len(steps(member)) > depth]
        for group in _groups(unfinished, lambda member: steps(member)[depth].key or member):
            descend(group, group[0].advance(steps(group[0])[depth], maps), depth + 1)

    for group in _groups(extractors, lambda member: member.input_key):
        descend(group, group[0].prepare(images, sizes), 0)
    return [features[extractor] for extractor in extractors]


def _groups(
    members: Sequence[Extractor], key: Callable[[Extractor], object]
) -> list[list[Extractor]]:
    groups = defaultdict(list)
    for member in members:
        groups[key(member)].append(member)
    return list(groups.values())
