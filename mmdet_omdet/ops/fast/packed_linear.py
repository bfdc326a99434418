"""Linear layers on a CPU, with their weights laid out once in the order that oneDNN reads them.

torch would reorder bfloat16 weights at every call. In float32 it calls MKL, which is half as fast
on an AMD CPU with AVX-512.
"""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.backends.cpu import get_cpu_capability
from torch.nn import functional as F

from mmdet_omdet.ops.exact_class import is_one_of
from mmdet_omdet.ops.fast.self_check import agrees

# Subclasses from elsewhere may compute something else.
SOURCES = ('torch.nn.modules.linear', 'mmcv.cnn.bricks.wrappers')


def pack_linear_layers(network: nn.Module) -> None:
    """For a network that will only predict: each layer's first call replaces its weight."""
    module: Any
    for module in network.modules():
        if _can_be_packed(module):
            module.forward = partial(_forward, module, 'none')
    # With AVX2, oneDNN's GELU is slower than torch's own.
    for module in list(network.modules()) if get_cpu_capability() == 'AVX512' else ():
        if _is_timm_mlp_with_gelu(module) and _can_be_packed(module.fc1):
            module.fc1.forward, module.act = partial(_forward, module.fc1, 'gelu'), nn.Identity()


def _can_be_packed(layer: nn.Module) -> bool:
    """Pruning and ``weight_norm`` leave no such parameter: they compute it before each call."""
    is_plain = type(layer).__module__ in SOURCES and 'weight' in layer._parameters
    if not (is_plain and isinstance(layer, nn.Linear)):
        return False
    return layer.weight.is_cpu and _works(layer.weight.dtype)


def _is_timm_mlp_with_gelu(module: Any) -> bool:
    return (
        is_one_of(module, 'timm.layers', 'Mlp')
        and type(module.act).__name__ == 'GELU'
        and getattr(module.act, 'approximate', 'none') == 'none'
    )


def _forward(layer: nn.Linear, activation: str, rows: Tensor) -> Tensor:
    # Not ahead: some networks read the weight of a layer that they never call.
    if not layer.weight.is_mkldnn:
        layer.weight = nn.Parameter(_packed(layer.weight), False)
    return _product(rows, layer.weight, layer.bias, activation)


def _packed(weight: Tensor) -> Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, None)


def _product(rows: Tensor, packed: Tensor, bias: Tensor | None, activation: str) -> Tensor:
    rows = rows.to(packed.dtype)
    return torch.ops.mkldnn._linear_pointwise(rows, packed, bias, activation, [], 'none')


@cache
def _works(dtype: torch.dtype) -> bool:
    """oneDNN also refuses a type that the CPU lacks."""
    return agrees(
        lambda x, w, b: [_product(x, _packed(w), b, 'gelu'), _product(x, _packed(w), None, 'none')],
        lambda x, w, b: [F.gelu(F.linear(x, w, b)), F.linear(x, w)],
        [(2, 5, 16), (24, 16), (24,)],
        dtype=dtype,
    )
