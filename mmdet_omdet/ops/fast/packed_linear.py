"""Linear layers on a CPU, with their weights laid out once in the order that oneDNN reads them.

torch would reorder bfloat16 weights at every call. In float32 it calls MKL, which is half as fast
on an AMD CPU with AVX-512.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mmdet_omdet.ops.fast.fused_conv import onednn_fuses

# Subclasses from elsewhere may compute something else.
SOURCES = ('torch.nn.modules.linear', 'mmcv.cnn.bricks.wrappers')


def pack_linear_layers(network: nn.Module) -> None:
    """For a network that will only predict: each layer's first call replaces its weight."""
    module: Any
    for module in network.modules():
        if _can_be_packed(module):
            module.forward = partial(_forward, module, 'none')
    for module in list(network.modules()):
        if _is_timm_mlp_with_gelu(module) and _can_be_packed(module.fc1):
            module.fc1.forward, module.act = partial(_forward, module.fc1, 'gelu'), nn.Identity()


def _can_be_packed(layer: nn.Module) -> bool:
    """Pruning and ``weight_norm`` leave no such parameter: they compute it before each call."""
    is_plain = type(layer).__module__ in SOURCES and 'weight' in layer._parameters
    return is_plain and isinstance(layer, nn.Linear) and onednn_fuses(layer.weight)


def _is_timm_mlp_with_gelu(module: Any) -> bool:
    kind = type(module)
    return (
        (kind.__module__, kind.__name__) == ('timm.layers.mlp', 'Mlp')
        and type(module.act).__name__ == 'GELU'
        and getattr(module.act, 'approximate', 'none') == 'none'
    )


def _forward(layer: nn.Linear, activation: str, rows: Tensor) -> Tensor:
    kernels, weight = torch.ops.mkldnn, layer.weight
    # Not ahead: some networks read the weight of a layer that they never call.
    if not weight.is_mkldnn:
        weight = layer.weight = nn.Parameter(kernels._reorder_linear_weight(weight, None), False)
    return kernels._linear_pointwise(
        rows.to(weight.dtype), weight, layer.bias, activation, [], 'none'
    )
