"""Run several models on the same images."""

from collections import defaultdict
from collections.abc import Sequence

from torch import Tensor

from mmdet_omdet.ranking.features.extractor import Extractor
from mmdet_omdet.zoo.normalisation import Sizes


def describe_jointly(
    extractors: Sequence[Extractor],
    images: Tensor,
    boxes: Sequence[Tensor],
    sizes: Sizes | None,
    points: Tensor | None,
) -> list[list[Tensor]]:
    """``describe`` of each extractor. Those that want the same pixels get the very same tensor."""
    groups = defaultdict(list)
    for extractor in extractors:
        groups[extractor.normalisation, extractor.device, extractor.dtype].append(extractor)
    features: dict[Extractor, list[Tensor]] = {}
    for group in groups.values():
        pixels = group[0].prepare(images, sizes)
        features |= {member: member.describe(pixels, boxes, points) for member in group}
    return [features[extractor] for extractor in extractors]
