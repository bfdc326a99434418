"""Box arithmetic on corners. mmdet's own sends constants to the device at every call, which makes
a GPU wait and cannot be part of a CUDA graph."""

import math

import torch
from torch import Tensor

MAX_GROWTH = math.log(1000 / 16)
TINY = 1e-6


def refine(boxes: Tensor, deltas: Tensor) -> Tensor:
    """Apply (..., 4) predicted deltas, scaled as in Sparse R-CNN, to boxes; in float32."""
    shift, growth = deltas.float().chunk(2, -1)
    low, high = boxes.chunk(2, -1)
    reach = (high - low) / 2
    centres = (low + reach).addcmul(reach, shift)
    reach = reach * growth.clamp(-MAX_GROWTH, MAX_GROWTH).exp()
    return torch.cat([centres - reach, centres + reach], -1)


def iou(first: Tensor, second: Tensor, generalised: bool = False) -> Tensor:
    """The IoU or GIoU of (..., 4) boxes whose shapes broadcast."""
    (low, high), (other_low, other_high) = first.chunk(2, -1), second.chunk(2, -1)
    shared = _area((high.minimum(other_high) - low.maximum(other_low)).clamp(min=0))
    union = (_area(high - low) + _area(other_high - other_low) - shared).clamp(min=TINY)
    if not generalised:
        return shared / union
    hull = _area(high.maximum(other_high) - low.minimum(other_low)).clamp(min=TINY)
    return shared / union - (hull - union) / hull


def _area(sides: Tensor) -> Tensor:
    width, height = sides.unbind(-1)
    return width * height
