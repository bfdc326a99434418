"""The two ways in which a query reads the pooled features of its box (Eq. 3)."""

import torch
from mmdet.models.layers import DynamicConv
from torch import Tensor, nn


class RoIDynamicConv(DynamicConv):
    """Sparse R-CNN's DynamicConv, on the channels-last layout that our pooling gives."""

    def forward(self, queries: Tensor, regions: Tensor) -> Tensor:
        """(n, d) queries and (n, cells, d) regions to (n, d)."""
        return super().forward(queries, regions.transpose(1, 2))


class RoICrossAttention(nn.Module):
    """DETR's cross-attention, from a query to the cells of its box with learned positions."""

    def __init__(self, dim: int, num_heads: int, roi_size: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(roi_size**2, dim))
        self.attention = nn.MultiheadAttention(dim, num_heads, batch_first=True)

    def forward(self, queries: Tensor, regions: Tensor) -> Tensor:
        """(n, d) queries and (n, cells, d) regions to (n, d)."""
        # The values carry positions too: box regression must learn where the query looked.
        cells = regions + self.positions
        return self.attention(queries[:, None], cells, cells, need_weights=False)[0][:, 0]
