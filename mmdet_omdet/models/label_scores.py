"""Classification by similarity to the labels (Eq. 5)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmdet_omdet.models.task import EncodedTasks

GAMMA = 1 / 0.07
PADDING_LOGIT = -1e4


class LabelScores(nn.Module):
    """gamma * cosine(projected feature, label), plus a bias that starts every score near 0.01."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.projection = nn.Linear(dim, dim)
        self.bias = nn.Parameter(torch.tensor([-4.6]))

    def forward(self, features: Tensor, tasks: EncodedTasks) -> Tensor:
        """(R, n, d) features to (R, n, k) float32 logits."""
        features = self.projection(features)
        # gamma magnifies rounding: a cosine in bfloat16 would tie most scores.
        with torch.autocast(features.device.type, enabled=False):
            features = F.normalize(features.float(), dim=-1)
            labels = F.normalize(tasks.labels.float(), dim=-1)
            logits = features @ (GAMMA * labels).transpose(1, 2) + self.bias
        return logits.masked_fill(tasks.label_padding[:, None], PADDING_LOGIT)
