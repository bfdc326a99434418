"""What ``nn.MultiheadAttention`` computes, with the batch first throughout.

The module itself puts the batch second. With weights that need no gradients, its projection then
copies them once for every token, which takes as long as all the rest of the detector.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def self_attention(attention: nn.MultiheadAttention, tokens: Tensor, padding: Tensor) -> Tensor:
    """(B, n, d) tokens attend to those where the (B, n) ``padding`` is False."""
    parts = _projected(attention, tokens, 0, 3)
    mask = torch.zeros_like(padding, dtype=parts[0].dtype).masked_fill(padding, -torch.inf)
    return _attend(attention, *parts, mask=mask[:, None, None])


def cross_attention(attention: nn.MultiheadAttention, queries: Tensor, tokens: Tensor) -> Tensor:
    """(B, m, d) queries attend to (B, n, d) tokens."""
    parts = *_projected(attention, queries, 0, 1), *_projected(attention, tokens, 1, 3)
    return _attend(attention, *parts)


def lone_attention(attention: nn.MultiheadAttention, tokens: Tensor) -> Tensor:
    """Each of the (B, n, d) tokens attends to itself alone, which gives its value."""
    return _merged(attention, *_projected(attention, tokens, 2, 3))


def _projected(
    attention: nn.MultiheadAttention, tokens: Tensor, start: int, stop: int
) -> tuple[Tensor, ...]:
    """Some of query, key and value, each (B, heads, n, d / heads)."""
    rows = slice(start * attention.embed_dim, stop * attention.embed_dim)
    parts = F.linear(tokens, attention.in_proj_weight[rows], attention.in_proj_bias[rows])
    parts = parts.unflatten(2, (stop - start, attention.num_heads, attention.head_dim))
    return parts.permute(2, 0, 3, 1, 4).unbind()


def _attend(attention: nn.MultiheadAttention, *parts: Tensor, mask: Tensor | None = None) -> Tensor:
    query, key, value = parts
    return _merged(attention, F.scaled_dot_product_attention(query, key, value, mask))


def _merged(attention: nn.MultiheadAttention, heads: Tensor) -> Tensor:
    return attention.out_proj(heads.transpose(1, 2).flatten(2))
