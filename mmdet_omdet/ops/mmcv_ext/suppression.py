"""Non-maximum suppression."""

import torchvision
from torch import Tensor

from mmdet_omdet.ops.mmcv_ext.widening import widen


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    """Indices of the kept boxes, best first. ``offset`` is added to each width and height."""
    boxes = widen(boxes)
    if offset:
        boxes = boxes + boxes.new_tensor([0, 0, offset, offset])
    return torchvision.ops.nms(boxes, scores.to(boxes.dtype), iou_threshold)
