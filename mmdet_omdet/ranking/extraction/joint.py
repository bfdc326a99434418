"""Run several models on the same images, and what they have in common only once.

Most detectors freeze the stem and first stage of an ImageNet backbone, so in a zoo these are the
same in many models. They also have the largest maps.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from torch import Tensor

from mmdet_omdet.ranking.extraction.extractor import Extractor
from mmdet_omdet.ranking.extraction.normalisation import Sizes


def extract_jointly(
    extractors: Sequence[Extractor],
    images: Tensor,
    boxes: Sequence[Tensor],
    sizes: Sizes | None = None,
) -> list[Tensor]:
    """``[extractor(images, boxes, sizes) for extractor in extractors]``, with less work."""
    features: dict[Extractor, Tensor] = {}

    def descend(members: list[Extractor], maps: list[Tensor], depth: int) -> None:
        """``members`` agree on their first ``depth`` steps, which gave ``maps``."""
        for member in members:
            if len(member.steps) == depth:
                features[member] = member.describe(maps, boxes)
        unfinished = [member for member in members if len(member.steps) > depth]
        for group in _groups(unfinished, lambda member: member.steps[depth].key or member):
            descend(group, group[0].advance(group[0].steps[depth], maps), depth + 1)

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
