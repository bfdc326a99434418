"""The two ways in which a query reads the pooled features of its box (Eq. 3)."""

import torch
from mmdet.models.layers import DynamicConv
from torch import Tensor, nn


class RoIDynamicConv(DynamicConv):
    """The weights and the function of Sparse R-CNN's DynamicConv, on channels-last regions."""

    def forward(self, queries: Tensor, regions: Tensor) -> Tensor:
        """(n, d) queries and (n, cells, d) regions to (n, d)."""
        # Slicing instead would zero two copies of these large kernels in the backward pass.
        squeeze, expand = self.dynamic_layer(queries).unflatten(1, (2, -1)).unbind(1)
        hidden = self.norm_in(regions @ squeeze.unflatten(1, (self.in_channels, -1))).relu_()
        cells = self.norm_out(hidden @ expand.unflatten(1, (-1, self.out_channels))).relu_()
        return self.fc_norm(self.fc_layer(cells.flatten(1))).relu_()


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
