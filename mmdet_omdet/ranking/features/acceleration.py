"""Turn a plain network into an extractor that gives the same features sooner."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.ops.fast.folded_norm import is_batch_norm
from mmdet_omdet.ops.fast.fused_conv import use_winograd
from mmdet_omdet.ops.fast.packed_linear import pack_linear_layers
from mmdet_omdet.ops.roi_pool import roi_mean
from mmdet_omdet.ranking.features import fused_resnet
from mmdet_omdet.ranking.features.extractor import Extractor, Pool, Read
from mmdet_omdet.ranking.features.folding import fold_batch_norms
from mmdet_omdet.ranking.features.levels import assign_levels
from mmdet_omdet.ranking.features.pooled_fpn import PooledFPN, is_linear_fpn
from mmdet_omdet.ranking.features.steps import Step
from mmdet_omdet.zoo.early_exit import EarlyExit
from mmdet_omdet.zoo.network import Network, as_maps
from mmdet_omdet.zoo.probe import Probe, probe
from mmdet_omdet.zoo.taps import Tap, find_tap, nearest_level

_DEFAULT_STRIDE = 16
_HEAD_STRIDES = (8, 16, 32)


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

    if _is_mobile(network):
        dtype = torch.float32

    backbone: Any = network.backbone
    is_fused = fused_resnet.is_plain_resnet(backbone)
    if not is_fused:
        fold_batch_norms(network, seen)
    sources = _head_sources(network, seen, strides, used if stride else None)
    taps = [source.origin for source in sources if isinstance(source.origin, nn.Module)]
    # The last step has the outputs and then the inner maps, and gives those of ``used`` first.
    origins = [*range(len(strides)), *taps]
    read_from = [origins.index(source.origin) for source in sources]
    taken: list[int] | None = [*range(len(strides))[used], *read_from]

    neck = network.neck
    pool: Pool = partial(_pool, strides[used])
    read: Read = partial(_read, [source.stride for source in sources])
    # A GPU computes the whole pyramid sooner than it launches the many small kernels instead.
    if device.type == 'cpu' and not stride and is_linear_fpn(neck) and max(read_from) < used.stop:
        pool = pooled = PooledFPN(neck, strides[used])
        read, neck, taken = partial(pooled.read, read_from), None, None

    # Without points to read, a backbone may stop at the one map that describes the boxes.
    stops_early = network.neck is None and len(strides[used]) == 1 < len(strides)
    short_steps = None
    if is_fused:
        layers = [getattr(backbone, name) for name in backbone.res_layers]
        stages = [*sorted(backbone.out_indices), *map(layers.index, taps)]
        body = fused_resnet.resnet_steps(backbone, max(stages) + 1, device, dtype)
        steps = [*body, Step(partial(_select, stages))]
        if stops_early:
            short_steps = [*body[: stages[used.start] + 1], Step(partial(_select, [-1]))]
    else:
        backbone = _for_inference(backbone, device, dtype)
        steps = [Step(partial(_first, EarlyExit(backbone, [backbone, *taps])))]
        if stops_early and (tap := _producer(seen, seen.maps[used.start])) in backbone.modules():
            short_steps = [Step(partial(_first, EarlyExit(backbone, [tap])))]
    if taken is not None:
        neck = None if neck is None else _for_inference(neck, device, dtype)
        steps.append(Step(partial(_finish, neck, len(taps), taken)))

    return Extractor(
        normalisation=network.normalisation,
        steps=short_steps or steps,
        point_steps=short_steps if short_steps and stride else steps,
        pool=pool,
        read=read,
        device=device,
        dtype=dtype,
        channels=seen.maps[used.start].shape[1],
        strides=strides[used],
        parameter_count=parameter_count,
        flops_per_pixel=flops_per_pixel,
    )


def _is_mobile(network: Network) -> bool:
    """Depthwise kernels with BatchNorm: bfloat16 moves such a network's scores by up to a quarter
    of their intervals, and makes it no faster on a CPU."""
    layers = list(network.parts.modules())
    return any(map(is_batch_norm, layers)) and any(
        isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels > 1 for layer in layers
    )


def _head_sources(
    network: Network, seen: Probe, strides: list[int], only: slice | None
) -> list[Tap]:
    """The different maps that the head score reads."""
    if only:
        return [find_tap(seen, strides, strides[only.start], ())]
    backbone: Any = network.backbone
    among = set(backbone.modules())
    if fused_resnet.is_plain_resnet(backbone):  # Its steps give nothing but the stages.
        among = {getattr(backbone, name) for name in backbone.res_layers}
    return list(dict.fromkeys(find_tap(seen, strides, one, among) for one in _HEAD_STRIDES))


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
    nearest = nearest_level(strides, stride or _DEFAULT_STRIDE)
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
    use_winograd(model)
    pack_linear_layers(model.to(device))
    return model


def _select(indices: Sequence[int], maps: list[Tensor]) -> list[Tensor]:
    return [maps[index] for index in indices]


def _first(backbone: EarlyExit, maps: list[Tensor]) -> list[Tensor]:
    return [level for output in backbone(maps[0]) for level in as_maps(output)]


def _finish(
    neck: nn.Module | None, inner: int, taken: list[int], maps: list[Tensor]
) -> list[Tensor]:
    """The last ``inner`` maps go past the neck."""
    count = len(maps) - inner
    outputs = maps[:count] if neck is None else as_maps(neck(maps[:count]))
    return _select(taken, [*outputs, *maps[count:]])


def _pool(strides: Sequence[int], maps: list[Tensor], boxes: Tensor, image_index: Tensor) -> Tensor:
    levels = assign_levels(boxes, strides)
    return roi_mean(maps[: len(strides)], strides, boxes, image_index, levels)


def _read(
    strides: Sequence[int], maps: list[Tensor], points: Tensor, image_index: Tensor
) -> list[Tensor]:
    boxes, levels = points.repeat(1, 2), torch.zeros_like(image_index)
    return [
        roi_mean([level], [stride], boxes, image_index, levels, size=1, sampling_ratio=1)
        for level, stride in zip(maps[-len(strides) :], strides, strict=True)
    ]
