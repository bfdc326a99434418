"""Box regression as in Sparse R-CNN."""

from mmdet.models.task_modules.coders.delta_xywh_bbox_coder import delta2bbox
from torch import Tensor

DELTA_SCALES = (0.5, 0.5, 1.0, 1.0)


def refine(boxes: Tensor, deltas: Tensor) -> Tensor:
    """Apply (..., 4) predicted deltas to corner boxes of the same shape, in float32."""
    refined = delta2bbox(
        boxes.reshape(-1, 4), deltas.float().reshape(-1, 4), stds=DELTA_SCALES, clip_border=False
    )
    return refined.view(boxes.shape)
