"""One block of the Multimodal Detection Network."""

from typing import Literal

import torch
import torch.nn.functional as F
from mmcv.cnn.bricks.transformer import FFN
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.attention import self_attention
from mmdet_omdet.models.boxes import refine
from mmdet_omdet.models.interaction import RoICrossAttention, RoIDynamicConv
from mmdet_omdet.models.label_scores import LabelScores
from mmdet_omdet.models.task import EncodedTasks
from mmdet_omdet.ops.roi_pool import Pyramid


@MODELS.register_module()
class MDNBlock(nn.Module):
    """Eq. 1 to 5 of the paper. Parts shared with mmdet's ``DIIHead`` have its shapes and names.

    Args:
        interaction: 'dynamic_conv', or 'cross_attention' for the paper's DETR form.
        finest_scale: Boxes under twice this many pixels are pooled from the finest level, and
            each doubling moves one level up.
    """

    def __init__(
        self,
        dim: int = 256,
        num_heads: int = 8,
        feedforward_channels: int = 2048,
        dynamic_channels: int = 64,
        roi_size: int = 7,
        sampling_ratio: int = 2,
        finest_scale: float = 56,
        num_cls_fcs: int = 1,
        num_reg_fcs: int = 3,
        interaction: Literal['dynamic_conv', 'cross_attention'] = 'dynamic_conv',
    ) -> None:
        super().__init__()
        self.roi_size = roi_size
        self.sampling_ratio = sampling_ratio
        self.finest_scale = finest_scale
        self.attention = nn.MultiheadAttention(dim, num_heads, batch_first=True)
        self.attention_norm = nn.LayerNorm(dim)
        self.interaction: nn.Module
        if interaction == 'dynamic_conv':
            self.interaction = RoIDynamicConv(dim, dynamic_channels, dim, roi_size)
        elif interaction == 'cross_attention':
            self.interaction = RoICrossAttention(dim, num_heads, roi_size)
        else:
            raise UserError(f'interaction is {interaction!r}; use dynamic_conv or cross_attention.')
        self.interaction_norm = nn.LayerNorm(dim)
        self.ffn = FFN(dim, feedforward_channels)
        self.ffn_norm = nn.LayerNorm(dim)
        self.reg_fcs = _perceptron(dim, num_reg_fcs)
        self.fc_reg = nn.Linear(dim, 4)
        self.cls_fcs = _perceptron(dim, num_cls_fcs)
        self.label_scores = LabelScores(dim)
        for parameter in self.parameters():
            if parameter.dim() > 1:
                nn.init.xavier_uniform_(parameter)
        # A new block passes its boxes on nearly unchanged, instead of scattering good ones.
        nn.init.normal_(self.fc_reg.weight, std=0.001)
        nn.init.zeros_(self.fc_reg.bias)

    def forward(
        self, pyramid: Pyramid, boxes: Tensor, queries: Tensor, tokens: Tensor, tasks: EncodedTasks
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Refine N queries for each of R tasks.

        Args:
            boxes: B, (R, N, 4) corners in pixels.
            queries: Q, (R, N, d).
            tokens: T, (R, t, d). With shallow fusion t is 0.

        Returns:
            The new boxes, queries and tokens, and the (R, N, k) logits C.
        """
        count = queries.shape[1]
        regions = self._pool(pyramid, boxes, tasks.images)  # Eq. 1

        joint = torch.cat([queries, tokens], 1)  # Eq. 2
        padding = F.pad(tasks.token_padding, (count, 0))
        joint = self.attention_norm(joint + self_attention(self.attention, joint, padding))
        queries, tokens = joint[:, :count], joint[:, count:]

        seen = self.interaction(queries.flatten(0, 1), regions)  # Eq. 3
        queries = self.interaction_norm(queries + seen.view(queries.shape))
        queries = self.ffn_norm(self.ffn(queries))

        boxes = refine(boxes, self.fc_reg(self.reg_fcs(queries)))  # Eq. 4
        logits = self.label_scores(self.cls_fcs(queries), tasks)  # Eq. 5
        return boxes, queries, tokens, logits

    def _pool(self, pyramid: Pyramid, boxes: Tensor, images: Tensor) -> Tensor:
        """(R * N, cells, d), each box from the level that suits its size."""
        images = images[:, None].expand(boxes.shape[:2]).flatten()
        boxes = boxes.detach().flatten(0, 1)
        sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=0)
        scales = (sides[:, 0] * sides[:, 1]).sqrt() / self.finest_scale
        # Clamped as integers, so that a NaN reaches the loss's check rather than a bad index.
        levels = torch.log2(scales + 1e-6).floor().long().clamp(0, len(pyramid.strides) - 1)
        return pyramid.pool(boxes, images, levels, self.roi_size, self.sampling_ratio)


def _perceptron(dim: int, depth: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(depth):
        layers += [nn.Linear(dim, dim, bias=False), nn.LayerNorm(dim), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
