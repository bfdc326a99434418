"""Where in a network a new pyramid finds its map of a given stride."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from mmdet_omdet.zoo.probe import Probe


@dataclass(frozen=True)
class Tap:
    """``origin`` is the index of one of the network's outputs, or the module of an inner map."""

    origin: int | nn.Module
    stride: int
    channels: int


def find_tap(seen: Probe, strides: Sequence[int], stride: int, among: Collection[nn.Module]) -> Tap:
    """The output of this stride, else the widest inner map of it, else the nearest output.

    Args:
        strides: Those of the outputs.
        among: The modules that may give an inner map.
    """
    if stride not in strides:
        side = seen.pixels.shape[2] // stride
        modules = [module for module, _, _ in seen.calls]
        inner = [
            Tap(module, stride, output.shape[1])
            for module, _, output in reversed(seen.calls)
            if module in among
            and isinstance(output, Tensor)
            and (len(output), *output.shape[2:]) == (1, side, side)
            and modules.count(module) == 1
        ]
        if inner:
            return max(inner, key=lambda source: source.channels)
    index = nearest_level(strides, stride)
    return Tap(index, strides[index], seen.maps[index].shape[1])


def nearest_level(strides: Sequence[int], wanted: int) -> int:
    """The last of the maps whose stride is nearest."""
    return min(reversed(range(len(strides))), key=lambda index: abs(strides[index] - wanted))
