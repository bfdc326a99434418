"""Train a very wide linear layer as a 1x1 convolution, which a CPU does sooner in float32."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdet_omdet.ops.fused_conv import HAS_FUSED_KERNELS

FEWEST_OUTPUTS = 2**14


def wide_linear(layer: nn.Linear, rows: Tensor) -> Tensor:
    """``layer(rows)`` for (n, inputs) rows, by oneDNN instead of MKL where that is quicker."""
    is_trained = layer.training and HAS_FUSED_KERNELS and rows.is_cpu
    if not is_trained or layer.out_features < FEWEST_OUTPUTS or torch.is_autocast_enabled('cpu'):
        return layer(rows)
    maps = rows.reshape(1, len(rows), 1, -1).permute(0, 3, 1, 2)
    maps = F.conv2d(maps, layer.weight[..., None, None], layer.bias)
    return maps.permute(0, 2, 3, 1).flatten(0, 2)
