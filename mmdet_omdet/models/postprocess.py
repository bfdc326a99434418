"""From the head's scores to an image's detections."""

from collections.abc import Mapping
from typing import Any

from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import batched_nms

from mmdet_omdet.models.label_scores import PADDING_LOGIT
from mmdet_omdet.models.task import Wording
from mmdet_omdet.ops.host_values import sent

BOXES_PER_PHRASE = 10  # grounding is judged by Recall@10


def detections(
    trails: Tensor,
    logits: Tensor,
    label_ids: Tensor,
    request: Wording,
    sample: DetDataSample,
    test_cfg: Mapping[str, Any],
    rescale: bool,
) -> InstanceData:
    """Merge the results of an image's r tasks, best first, with the boxes inside the image.

    Args:
        trails: (r, N, S + 1, 4) each query's box at the start and after each block.
        logits, label_ids: (r, N, k) and (r, k), where -1 marks the padding.
    """
    limit, nms_threshold = test_cfg['max_per_img'], test_cfg.get('nms_threshold')
    best, queries, labels = _candidates(logits, label_ids, request, limit)
    trails = trails.take_along_dim(queries[..., None, None], 1).flatten(0, 1)
    scores, labels = best.flatten().sigmoid(), labels.flatten()

    scale = tuple(sample.scale_factor) if rescale else (1, 1)
    corner, factor = sent([sample.img_shape[::-1] * 2, scale * 2], trails.device, trails.dtype)
    trails = trails.clamp(min=0).minimum(corner) / factor
    boxes = trails[:, -1]
    is_asked = (labels >= 0) & ~(best.flatten() < PADDING_LOGIT / 2)
    kept = ((boxes[:, 2:] > boxes[:, :2]).all(1) & is_asked).nonzero()[:, 0]
    if nms_threshold is None:
        order = scores[kept].argsort(descending=True, stable=True)
    else:
        order = batched_nms(boxes[kept], scores[kept], labels[kept], nms_threshold)
    kept = kept[order if request.caption else order[:limit]]
    trails, labels = trails[kept], labels[kept]
    return InstanceData(
        scores=scores[kept],
        labels=labels,
        block_bboxes=trails,
        bboxes=trails[:, -1].contiguous(),
        label_names=[request.names[label] for label in labels.tolist()],
    )


def _candidates(
    logits: Tensor, label_ids: Tensor, request: Wording, limit: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Logit, query and label of each task's best pairs; for a caption, each phrase's best."""
    tasks, queries, width = logits.shape
    if request.caption is None:
        best, pairs = logits.flatten(1).topk(min(limit, queries * width))
        return best, pairs // width, label_ids.gather(1, pairs % width)
    share = max(limit * tasks // len(set(request.names)), BOXES_PER_PHRASE)
    best, chosen = logits.topk(min(share, queries), 1)
    return best, chosen.flatten(1), label_ids[:, None].expand_as(chosen)
