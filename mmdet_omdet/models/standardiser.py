"""Give each channel of a pre-trained map mean zero and about unit spread."""

import torch
from mmengine.dist import all_reduce
from torch import Tensor, nn

BATCHES = 16
# Added to each channel's spread, over that of the mean channel: rare ones must not be blown up.
QUIET = 0.1


class Standardiser(nn.Module):
    """Measures the first training batches of all ranks, and is a fixed function from then on.

    A few huge channels, as ConvNeXt has, would otherwise drown the rest for a new layer. BatchNorm
    would do, but small batches cannot estimate the spread of a channel that seldom fires.
    """

    moments: Tensor
    batches: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        moments = torch.stack([torch.zeros(channels), torch.ones(channels)])
        self.register_buffer('moments', moments[..., None, None])
        self.register_buffer('batches', torch.zeros(()))
        self._is_settled = False

    def forward(self, level: Tensor) -> Tensor:
        if self.training and not self._is_settled:
            self._is_settled = bool(self.batches >= BATCHES)  # A GPU is asked only until then.
            if not self._is_settled:
                self._measure(level.detach().float())
        mean, square = self.moments
        spread = (square - mean**2).clamp(min=0).sqrt()
        scale = 1 / (spread + QUIET * spread.mean() + 1e-12)
        return torch.addcmul(-mean * scale, level, scale)

    def _measure(self, level: Tensor) -> None:
        moments = torch.stack([part.mean((0, 2, 3)) for part in (level, level.square())])
        all_reduce(moments, 'mean')
        self.batches += 1
        self.moments.lerp_(moments[..., None, None], 1 / self.batches)
