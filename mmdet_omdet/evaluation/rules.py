"""Whose rules score a data set, and how many detections of an image they count."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mmdet_omdet.evaluation.results import ImageResult

# COCO's cap holds for each class of an image, and the others for the whole image.
CAPS = dict(coco=100, lvis=300, visdrone=500)


@dataclass(frozen=True)
class Rules:
    """How one data set is scored.

    Attributes:
        name: A key of ``CAPS``.
        cap: How many detections count, best first.
        most_objects: The most objects in one image, counted as the cap counts detections.
    """

    name: str
    cap: int
    most_objects: int

    @classmethod
    def of(cls, results: Sequence[ImageResult], benchmark: str | None = None) -> 'Rules':
        """The rules of ``benchmark``, or else LVIS's for federated data and COCO's for any other.

        COCO's cap is lifted if it would cut off even a perfect answer. COCO has no such image.
        """
        is_federated = any(result.record.negatives is not None for result in results)
        name = benchmark or ('lvis' if is_federated else 'coco')
        objects = (result.record.labels[~result.record.crowd] for result in results)
        if name != 'coco':
            return cls(name, CAPS[name], max(int((own >= 0).sum()) for own in objects))
        most = _most_of_a_class(objects)
        if most <= CAPS[name]:
            return cls(name, CAPS[name], most)
        return cls(name, max(most, _most_of_a_class(result.labels for result in results)), most)

    @property
    def is_lifted(self) -> bool:
        """Whether the cap is above the benchmark's own."""
        return self.cap > CAPS[self.name]

    @property
    def remark(self) -> str | None:
        """What to tell the user if an image has more objects than the benchmark's cap."""
        if self.is_lifted:
            return (
                f'An image has {self.most_objects:,} objects of one class, so AP counts every '
                f'detection, where COCO counts the best {CAPS[self.name]} of an image and class.'
            )
        if self.most_objects > self.cap:
            return (
                f"An image has {self.most_objects:,} objects, but the benchmark's rules count "
                f'{self.cap} detections, so even a perfect answer has an AP below 1.'
            )
        return None


def _most_of_a_class(images: Iterable[np.ndarray]) -> int:
    return max(int(np.bincount(labels[labels >= 0]).max(initial=0)) for labels in images)
