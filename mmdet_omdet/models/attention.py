"""Self-attention over padded sequences."""

import torch
from torch import Tensor, nn


def self_attention(attention: nn.MultiheadAttention, tokens: Tensor, padding: Tensor) -> Tensor:
    """(B, n, d) tokens attend to those where the (B, n) ``padding`` is False."""
    # A boolean mask would select torch's inference kernel, whose softmax on a CPU takes several
    # times as long as all of the attention does this way.
    mask = torch.zeros_like(padding, dtype=tokens.dtype).masked_fill(padding, -torch.inf)
    return attention(tokens, tokens, tokens, mask, need_weights=False)[0]
