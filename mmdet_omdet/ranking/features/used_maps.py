"""Which of a network's maps describe the boxes, and which the head score reads at points."""

from typing import Any

from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.ops.exact_class import is_mmdet_resnet
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.probe import Probe
from mmdet_omdet.zoo.taps import Tap, find_tap, nearest_level

_DEFAULT_STRIDE = 16
_HEAD_STRIDES = (8, 16, 32)


def box_levels(network: Network, seen: Probe, strides: list[int], stride: int | None) -> slice:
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


def point_sources(
    network: Network, seen: Probe, strides: list[int], stride: int | None
) -> list[Tap]:
    """The different maps of the head's strides, or the one of ``stride``."""
    backbone: Any = network.backbone
    among = set(backbone.modules())
    if is_mmdet_resnet(backbone):  # Inside a ResNeXt's next stage there are wider maps.
        among = {getattr(backbone, name) for name in backbone.res_layers}
    wanted = [stride] if stride else _HEAD_STRIDES
    return list(dict.fromkeys(find_tap(seen, strides, one, among) for one in wanted))


def producer(seen: Probe, level: Tensor) -> nn.Module | None:
    """The outermost module that returned this very tensor, if it ran once."""
    modules = [module for module, _, _ in seen.calls]
    producers = [module for module, _, output in seen.calls if output is level]
    return producers[-1] if producers and modules.count(producers[-1]) == 1 else None
