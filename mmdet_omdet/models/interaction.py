"""The two ways in which a query reads the pooled features of its box (Eq. 3)."""

import torch
import torch.nn.functional as F
from mmdet.models.layers import DynamicConv
from torch import Tensor, nn

from mmdet_omdet.models.attention import cross_attention


class RoIDynamicConv(DynamicConv):
    """The weights and the function of Sparse R-CNN's DynamicConv, on channels-last regions."""

    def forward(self, queries: Tensor, regions: Tensor) -> Tensor:
        """(n, d) queries and (n, cells, d) regions to (n, d)."""
        # Slicing instead would zero two copies of these large kernels in the backward pass.
        squeeze, expand = self.dynamic_layer(queries).unflatten(1, (2, -1)).unbind(1)
        hidden = _activate(self.norm_in, regions @ squeeze.unflatten(1, (self.in_channels, -1)))
        cells = _activate(self.norm_out, hidden @ expand.unflatten(1, (-1, self.out_channels)))
        return self.fc_norm(self.fc_layer(cells.flatten(1))).relu_()


def _activate(norm: nn.LayerNorm, cells: Tensor) -> Tensor:
    """Norm and ReLU in the cells' own type: CUDA's autocast would copy them to float32 and back."""
    weight, bias = norm.weight.to(cells.dtype), norm.bias.to(cells.dtype)
    with torch.autocast(cells.device.type, enabled=False):
        return F.layer_norm(cells, norm.normalized_shape, weight, bias, norm.eps).relu_()


class RoICrossAttention(nn.Module):
    """DETR's cross-attention, from a query to the cells of its box with learned positions."""

    def __init__(self, dim: int, num_heads: int, roi_size: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(roi_size**2, dim))
        self.attention = nn.MultiheadAttention(dim, num_heads, batch_first=True)

    def forward(self, queries: Tensor, regions: Tensor) -> Tensor:
        """(n, d) queries and (n, cells, d) regions to (n, d)."""
        # The values carry positions too: box regression must learn where the query looked.
        return cross_attention(self.attention, queries[:, None], regions + self.positions)[:, 0]
