"""Fold BatchNorm into the convolution before it."""

from collections import Counter
from typing import Any

from torch import nn

from mmdet_omdet.ops.fast.folded_norm import folded, is_batch_norm
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.probe import Probe


def fold_batch_norms(network: Network, seen: Probe) -> None:
    """Fold every pair that the probe saw in a row, in a network of any build.

    The probe cannot see whether a convolution's output has a second reader. So the network is run
    again, and is put back as it was if its output has changed.
    """
    replacements: dict[nn.Module, dict[str, Any]] = {}
    followers = {}
    for conv, norm in _pairs(seen):
        weight, bias = (nn.Parameter(part, requires_grad=False) for part in folded(conv, norm))
        replacements[conv] = {'weight': weight, 'bias': bias}
        followers[norm] = getattr(norm, 'act', nn.Identity())  # timm's norms hold the activation.
    if not followers:
        return
    for parent in network.parts.modules():
        for name, child in parent.named_children():
            if child in followers:
                replacements.setdefault(parent, {})[name] = followers[child]

    originals = _swap(replacements)
    for before, after in zip(seen.maps, network(seen.pixels), strict=True):
        if not (before - after).abs().max() <= 1e-3 * before.abs().max():
            _swap(originals)
            return


def _pairs(seen: Probe) -> list[tuple[nn.Module, nn.Module]]:
    counts = Counter(module for module, _, _ in seen.calls)
    convs = {
        id(output): module
        for module, _, output in seen.calls
        # Other subclasses may standardise their weights, which would undo the folding.
        if type(module).__name__ in ('Conv2d', 'Conv2dSame') and counts[module] == 1
    }
    return [
        (convs[id(source)], module)
        for module, source, _ in seen.calls
        if is_batch_norm(module) and counts[module] == 1 and id(source) in convs
    ]


def _swap(changes: dict[nn.Module, dict[str, Any]]) -> dict[nn.Module, dict[str, Any]]:
    """Set attributes, and return the change that undoes it."""
    undo = {
        module: {name: getattr(module, name) for name in new} for module, new in changes.items()
    }
    for module, new in changes.items():
        for name, value in new.items():
            setattr(module, name, value)
    return undo
