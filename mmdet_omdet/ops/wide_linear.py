"""Train a very wide linear layer as a 1x1 convolution, which some CPUs do sooner in float32."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmdet_omdet.ops.fast.fused_conv import HAS_FUSED_KERNELS
from mmdet_omdet.ops.precision import cpu_has_bfloat16

FEWEST_OUTPUTS = 2**14
# MKL is slow on AMD's AVX-512. On Intel's, without bfloat16, it beats the convolution by a fifth.
IS_QUICKER = HAS_FUSED_KERNELS and cpu_has_bfloat16()


def wide_linear(layer: nn.Linear, rows: Tensor) -> Tensor:
    """``layer(rows)`` for (n, inputs) rows, by oneDNN instead of MKL where that is quicker."""
    is_trained = layer.training and IS_QUICKER and rows.is_cpu
    if not is_trained or layer.out_features < FEWEST_OUTPUTS or torch.is_autocast_enabled('cpu'):
        return layer(rows)
    maps = rows.reshape(1, len(rows), 1, -1).permute(0, 3, 1, 2)
    maps = F.conv2d(maps, layer.weight[..., None, None], layer.bias)
    return maps.permute(0, 2, 3, 1).flatten(0, 2)
