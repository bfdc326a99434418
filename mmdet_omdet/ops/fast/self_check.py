"""Try a kernel on a small input before trusting it: a new torch may rename, change or break it."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Results = Callable[..., Sequence[Tensor | None]]
# Of the largest value. A GPU may multiply float32 with ten bits.
TOLERANCE = 0.02


def agrees(
    kernel: Results,
    plain: Results,
    shapes: Sequence[Sequence[int]],
    device: torch.device | str = 'cpu',
    dtype: torch.dtype = torch.float32,
) -> bool:
    """Whether both give the same for random tensors of these shapes."""
    if torch.__version__ < '2.6':  # Under torch 2.1, oneDNN's kernels have hung.
        return False
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(*s, generator=generator, device='cpu').to(device, dtype) for s in shapes]
    try:
        with torch.no_grad(), torch.autocast(inputs[0].device.type, enabled=False):
            for got, wanted in zip(kernel(*inputs), plain(*inputs), strict=True):
                limit = TOLERANCE * float(wanted.abs().max())  # type: ignore[union-attr]
                torch.testing.assert_close(got, wanted, rtol=0, atol=limit)
    except Exception:  # Whatever went wrong, the plain modules still work.
        return False
    return True
