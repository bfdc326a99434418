"""Turn a plain network into an extractor that gives the same features sooner."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.ops.roi_pool import roi_mean
from mmdet_omdet.ranking.extraction import fused_resnet
from mmdet_omdet.ranking.extraction.early_exit import EarlyExit
from mmdet_omdet.ranking.extraction.extractor import Extractor
from mmdet_omdet.ranking.extraction.folding import fold_batch_norms
from mmdet_omdet.ranking.extraction.levels import assign_levels
from mmdet_omdet.ranking.extraction.network import Network, as_maps
from mmdet_omdet.ranking.extraction.pooled_fpn import PooledFPN, is_linear_fpn
from mmdet_omdet.ranking.extraction.probe import Probe, probe
from mmdet_omdet.ranking.extraction.steps import Step

_DEFAULT_STRIDE = 16


@torch.no_grad()
def accelerate(
    network: Network, device: torch.device, dtype: torch.dtype, stride: int | None = None
) -> Extractor:
    """The extractor for ``network``, which is used up. ``stride`` asks for that one map alone."""
    seen = probe(network)
    if not all(level.isfinite().all() for level in seen.maps):
        raise UserError('Its features are not finite. Did its training diverge?')
    strides = list(network.strides or seen.strides)
    used = _used_levels(network, seen, strides, stride)
    parameter_count, flops_per_pixel = seen.parameter_count, seen.flops_per_pixel

    pool: Callable[[list[Tensor], Tensor, Tensor], Tensor] = partial(_pool, strides[used])
    # A GPU computes the whole pyramid sooner than it launches the many small kernels instead.
    is_pooled = device.type == 'cpu' and stride is None and is_linear_fpn(network.neck)
    if is_pooled:
        pool = PooledFPN(network.neck, strides[used])
    neck = None if is_pooled else network.neck
    taken = slice(None) if is_pooled else used

    backbone: Any = network.backbone
    if fused_resnet.is_plain_resnet(backbone):
        stages = sorted(backbone.out_indices)
        if neck is None:
            stages, taken = stages[taken], slice(None)
        steps = fused_resnet.resnet_steps(backbone, stages[-1] + 1, device, dtype)
        steps.append(Step(partial(_select, stages)))
    else:
        tap = _producer(seen, seen.maps[used.start]) if network.neck is None else None
        fold_batch_norms(network, seen)
        if (
            len(strides[used]) == 1 < len(strides)
            and tap is not None
            and tap in set(backbone.modules())
        ):
            backbone, taken = EarlyExit(backbone, [tap]), slice(None)
        steps = [Step(partial(_first, _for_inference(backbone, device, dtype)))]
    if neck is not None:
        neck = _for_inference(neck, device, dtype)
    steps.append(Step(partial(_finish, neck, taken)))

    return Extractor(
        normalisation=network.normalisation,
        steps=steps,
        pool=pool,
        device=device,
        dtype=dtype,
        channels=seen.maps[used.start].shape[1],
        strides=strides[used],
        parameter_count=parameter_count,
        flops_per_pixel=flops_per_pixel,
    )


def _used_levels(network: Network, seen: Probe, strides: list[int], stride: int | None) -> slice:
    """The whole pyramid if its levels are equally wide, or else one map."""
    widths = {level.shape[1] for level in seen.maps}
    is_pyramid = network.is_pyramid and len(widths) == 1 and strides == sorted(set(strides))
    if stride is None and is_pyramid:
        # Without extra convolutions, an FPN's top levels only skip cells of the one below.
        neck: Any = network.neck
        is_subsampled = not getattr(neck, 'add_extra_convs', True)
        return slice(0, len(neck.lateral_convs) if is_subsampled else len(strides))
    if stride is not None and stride not in strides:
        raise UserError(f'It has no map of stride {stride}. Choose from {sorted(set(strides))}.')
    wanted = stride or _DEFAULT_STRIDE
    nearest = min(reversed(range(len(strides))), key=lambda index: abs(strides[index] - wanted))
    return slice(nearest, nearest + 1)


def _producer(seen: Probe, level: Tensor) -> Any:
    """The outermost module that returned this very tensor, if it ran once."""
    modules = [module for module, _, _ in seen.calls]
    producers = [module for module, _, output in seen.calls if output is level]
    return producers[-1] if producers and modules.count(producers[-1]) == 1 else None


def _for_inference(model: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    for module in list(model.modules()):
        if fused_resnet.is_deformable(module):
            module.forward = fused_resnet.LayerBuilder(device, dtype).conv(module, None, relu=False)
        elif isinstance(module, nn.Conv2d):
            module.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
        elif isinstance(module, nn.Linear):
            module.to(dtype)
    return model.to(device)


def _select(indices: Sequence[int], maps: list[Tensor]) -> list[Tensor]:
    return [maps[index] for index in indices]


def _first(backbone: nn.Module, maps: list[Tensor]) -> list[Tensor]:
    return as_maps(backbone(maps[0]))


def _finish(neck: nn.Module | None, taken: slice, maps: list[Tensor]) -> list[Tensor]:
    return (maps if neck is None else as_maps(neck(maps)))[taken]


def _pool(strides: Sequence[int], maps: list[Tensor], boxes: Tensor, image_index: Tensor) -> Tensor:
    return roi_mean(maps, strides, boxes, image_index, assign_levels(boxes, strides))
