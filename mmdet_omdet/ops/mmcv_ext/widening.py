"""torchvision's kernels lack bfloat16, and box coordinates do not fit 16 bits."""

import torch
from torch import Tensor


def widen(tensor: Tensor) -> Tensor:
    """A 16-bit tensor as float32; a wider one as it is."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
