"""KNAS (Xu et al., ICML 2021): the mean of the Gram matrix of the objects' gradients.

The gradients are those of one fresh box head, drawn from the same seed for every model, since
backbones have no head and no detector has one for the target's classes.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mmdet_omdet.ranking.scores.objects import Features, Objects, blocks

HEAD_WIDTH = 256


def fresh_head(channels: int, class_count: int) -> nn.Sequential:
    """Two hidden layers, as in Faster R-CNN, then a box and a logit per class."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return nn.Sequential(
            nn.Linear(channels, HEAD_WIDTH),
            nn.ReLU(),
            nn.Linear(HEAD_WIDTH, HEAD_WIDTH),
            nn.ReLU(),
            nn.Linear(HEAD_WIDTH, 4 + class_count),
        ).double()


def knas(features: Features, objects: Objects) -> float:
    """The mean over the head's layers of the mean inner product of two objects' loss gradients.

    That mean is the squared norm of the mean gradient, so the n x n matrix is never built.
    """
    head = fresh_head(features.shape[1], objects.class_count)
    with torch.enable_grad():
        for block in blocks(features, objects):
            output = head(torch.from_numpy(block.features))
            boxes = torch.from_numpy(objects.boxes[block.rows]).double()
            labels = torch.from_numpy(objects.labels[block.rows])
            loss = functional.cross_entropy(output[:, 4:], labels, reduction='sum')
            loss = loss + functional.l1_loss(output[:, :4], boxes, reduction='sum')
            (loss / len(objects)).backward()
    gradients: list[Tensor] = [
        layer.weight.grad
        for layer in head
        if isinstance(layer, nn.Linear) and layer.weight.grad is not None
    ]
    return sum(float(gradient.square().sum()) for gradient in gradients) / len(gradients)
