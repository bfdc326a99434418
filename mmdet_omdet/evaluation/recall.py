"""Recall of phrase grounding."""

from collections.abc import Sequence

import numpy as np
from mmdet.evaluation.functional import bbox_overlaps

from mmdet_omdet.evaluation.results import ImageResult

RANKS = (1, 5, 10)
MIN_IOU = 0.5


def grounding_recall(results: Sequence[ImageResult]) -> dict[str, float]:
    """The share of phrases for which one of the k best boxes meets any of the phrase's boxes."""
    first_hits = []
    for result in results:
        record = result.record
        order = np.argsort(-result.scores, kind='stable')
        boxes, labels = result.boxes[order], result.labels[order]
        mentions = record.labels if record.mentions is None else record.mentions
        for mention in np.unique(mentions[~record.ignored]):
            own = (mentions == mention) & ~record.ignored
            truth, phrase = record.boxes[own], record.labels[own][0]
            hits = (bbox_overlaps(boxes[labels == phrase], truth) >= MIN_IOU).any(1)
            first_hits.append(hits.argmax() if hits.any() else np.inf)
    return {f'R@{rank}': float(np.mean(np.array(first_hits) < rank)) for rank in RANKS}
