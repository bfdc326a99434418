"""From the head's scores to an image's detections."""

from collections.abc import Sequence

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import batched_nms

from mmdet_omdet.models.task import Task

BOXES_PER_PHRASE = 10  # grounding is judged by Recall@10


def best_of_task(trail: Tensor, logits: Tensor, task: Task, limit: int) -> InstanceData:
    """The best (query, label) pairs; for a caption, the best queries of every phrase.

    Args:
        trail: (N, blocks + 1, 4) each query's box at the start and after each block.
        logits: (N, k), possibly padded.
    """
    count = len(task.label_ids)
    logits = logits[:, :count]
    if task.caption is None:
        best, pairs = logits.flatten().topk(min(limit, logits.numel()))
        queries, labels = pairs // count, pairs % count
    else:
        best, queries = logits.topk(min(max(limit // count, BOXES_PER_PHRASE), len(logits)), 0)
        labels = torch.arange(count, device=logits.device).expand_as(queries)
    return InstanceData(
        scores=best.flatten().sigmoid(),
        labels=labels.new_tensor(task.label_ids)[labels.flatten()],
        block_bboxes=trail[queries.flatten()],
    )


def detections(
    parts: Sequence[InstanceData],
    names: Sequence[str],
    sample: DetDataSample,
    limit: int,
    nms_threshold: float | None,
    rescale: bool,
) -> InstanceData:
    """Merge the results of an image's tasks, best first, with the boxes inside the image."""
    found = InstanceData.cat(list(parts))
    trail = found.block_bboxes
    trail = trail.clamp(min=0).minimum(trail.new_tensor(sample.img_shape[::-1] * 2))
    if rescale:
        trail = trail / trail.new_tensor(tuple(sample.scale_factor) * 2)
    found.block_bboxes, found.bboxes = trail, trail[:, -1]
    found = found[(found.bboxes[:, 2:] > found.bboxes[:, :2]).all(1)]
    if nms_threshold is None:
        order = found.scores.argsort(descending=True, stable=True)
    else:
        order = batched_nms(found.bboxes, found.scores, found.labels, nms_threshold)
    found = found[order if sample.get('caption') else order[:limit]]
    found.label_names = [names[label] for label in found.labels.tolist()]
    return found
