"""Focal losses and their derivatives with respect to the logits."""

import torch
from torch import Tensor
from torch.nn import functional as F

from mmdet_omdet.ops.mmcv_ext.widening import widen


def sigmoid_focal_loss_forward(
    logits: Tensor, target: Tensor, weight: Tensor, output: Tensor, *, gamma: float, alpha: float
) -> None:
    sign, scale = _sign_and_scale(logits, target, weight, alpha)
    margin = sign * widen(logits)
    output.copy_(-scale * (-margin).sigmoid() ** gamma * F.logsigmoid(margin))


def sigmoid_focal_loss_backward(
    logits: Tensor, target: Tensor, weight: Tensor, grad: Tensor, *, gamma: float, alpha: float
) -> None:
    sign, scale = _sign_and_scale(logits, target, weight, alpha)
    margin = sign * widen(logits)
    right, wrong = margin.sigmoid(), (-margin).sigmoid()
    grad.copy_(sign * scale * wrong**gamma * (gamma * right * F.logsigmoid(margin) - wrong))


def softmax_focal_loss_forward(
    softmax: Tensor, target: Tensor, weight: Tensor, output: Tensor, *, gamma: float, alpha: float
) -> None:
    right, scale = _probability_and_scale(softmax, target, weight, alpha)
    output.copy_(-scale * (1 - right) ** gamma * right.log())


def softmax_focal_loss_backward(
    softmax: Tensor,
    target: Tensor,
    weight: Tensor,
    buffer: Tensor,
    grad: Tensor,
    *,
    gamma: float,
    alpha: float,
) -> None:
    right, scale = _probability_and_scale(softmax, target, weight, alpha)
    wrong = (1 - right).clamp(min=torch.finfo(right.dtype).tiny)
    slope = scale * wrong**gamma * (gamma * right * right.log() / wrong - 1)
    grad.copy_(slope[:, None] * (_one_hot(softmax, target).to(softmax.dtype) - softmax))


def _one_hot(scores: Tensor, target: Tensor) -> Tensor:
    """A target outside the columns is background: its row has no true entry."""
    return target[:, None] == torch.arange(scores.shape[1], device=scores.device)


def _class_weight(target: Tensor, weight: Tensor) -> Tensor:
    if not weight.numel():
        return torch.ones_like(target)
    return F.pad(weight, (0, 1), value=1.0)[target]


def _sign_and_scale(
    logits: Tensor, target: Tensor, weight: Tensor, alpha: float
) -> tuple[Tensor, Tensor]:
    sign = 2 * widen(_one_hot(logits, target).to(logits.dtype)) - 1
    return sign, (0.5 + sign * (alpha - 0.5)) * _class_weight(target, weight)[:, None]


def _probability_and_scale(
    softmax: Tensor, target: Tensor, weight: Tensor, alpha: float
) -> tuple[Tensor, Tensor]:
    right = widen(softmax).gather(1, target.clamp(min=0)[:, None])[:, 0]
    scale = (target >= 0).to(right.dtype) * alpha * _class_weight(target, weight)
    return right.clamp(min=torch.finfo(right.dtype).tiny), scale
