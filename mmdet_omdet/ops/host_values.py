"""Bring Python numbers to a device without waiting for the work that is queued on it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def sent(values: Any, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """As ``torch.tensor(values, device=device)``, which would wait."""
    return torch.as_tensor(values, dtype=dtype).to(device, non_blocking=True)


def filled(values: Sequence[float], device: torch.device, dtype: torch.dtype) -> Tensor:
    """A few constants, written by the device itself, so that a CUDA graph can hold them."""
    return torch.cat([torch.full((1,), value, dtype=dtype, device=device) for value in values])
