"""Cast once what autocast would cast at every call."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mmdet_omdet.ops.exact_class import is_one_of
from mmdet_omdet.ops.fast.batch_norm import is_batch_norm
from mmdet_omdet.ops.fast.deform_conv import is_deformable


def cast_layers(network: nn.Module, dtype: torch.dtype) -> None:
    """The weights of matrix products; those of convolutions also become channels-last."""
    module: Any
    for module in network.modules():
        if isinstance(module, nn.Conv2d) or is_deformable(module):
            module.to(dtype=dtype, memory_format=torch.channels_last)
        elif isinstance(module, nn.Linear | nn.MultiheadAttention):
            _cast(module, dtype)


def keep_maps_narrow(part: nn.Module, dtype: torch.dtype) -> None:
    """Keep the large maps in ``dtype``: CUDA's autocast would normalise and upsample in float32."""
    for module in part.modules():
        if not is_batch_norm(module):
            _cast(module, dtype)
        if isinstance(module, nn.LayerNorm | nn.GroupNorm) or is_one_of(module, 'mmdet', 'FPN'):
            module.forward = partial(_without_autocast, module.forward, dtype)


def _cast(module: nn.Module, dtype: torch.dtype) -> None:
    for parameter in module.parameters(recurse=False):
        parameter.data = parameter.data.to(dtype)


def _without_autocast(
    forward: Callable, dtype: torch.dtype, maps: Any, *args: Any, **kwargs: Any
) -> Any:
    is_one = isinstance(maps, Tensor)
    with torch.autocast((maps if is_one else maps[0]).device.type, enabled=False):
        maps = maps.to(dtype) if is_one else [level.to(dtype) for level in maps]
        return forward(maps, *args, **kwargs)
