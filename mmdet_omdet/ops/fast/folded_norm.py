"""A convolution and the BatchNorm after it, with fixed statistics, as one convolution."""

from typing import Any

from torch import Tensor


def is_batch_norm(module: object) -> bool:
    """Also SyncBatchNorm, and the frozen ones of mmdet, timm and transformers."""
    return getattr(module, 'running_var', None) is not None


def folded(conv: Any, norm: Any = None) -> tuple[Tensor, Tensor]:
    """Weight and bias of the one convolution that equals ``norm(conv(x))``, with gradients."""
    weight, bias = conv.weight, getattr(conv, 'bias', None)
    if norm is None:
        return weight, weight.new_zeros(len(weight)) if bias is None else bias
    # The frozen BatchNorm of transformers has this epsilon, but not as an attribute.
    scale = (norm.running_var + getattr(norm, 'eps', 1e-5)).rsqrt()
    centre = -norm.running_mean if bias is None else bias - norm.running_mean
    if norm.weight is None:
        return weight * scale[:, None, None, None], centre * scale
    scale = scale * norm.weight
    return weight * scale[:, None, None, None], norm.bias.addcmul(centre, scale)
