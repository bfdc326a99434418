"""Fold a BatchNorm with fixed statistics into the convolution before it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from torch import Tensor, nn

Pair = tuple[nn.Module, nn.Module]


def is_batch_norm(module: object) -> bool:
    """Also SyncBatchNorm, and the frozen ones of mmdet, timm and transformers."""
    return getattr(module, 'running_var', None) is not None


def fold(
    network: nn.Module, pairs: Iterable[Pair], watched: Collection[nn.Module]
) -> list[tuple[nn.Module, str, Any]]:
    """Fold each (convolution, norm) but the ``watched``; give the attributes that were replaced."""
    changes: list[tuple[nn.Module, str, Any]] = []
    followers = {}
    for conv, norm in pairs:
        if not (norm.training or conv in watched or norm in watched):
            weight, bias = (nn.Parameter(part, False) for part in _folded(conv, norm))
            changes += [(conv, 'weight', weight), (conv, 'bias', bias)]
            followers[norm] = getattr(norm, 'act', nn.Identity())  # timm's hold the activation.
    for parent in network.modules():
        children = parent.named_children()
        changes += [(parent, name, followers[own]) for name, own in children if own in followers]
    replaced = [(module, name, getattr(module, name, None)) for module, name, _ in changes]
    for change in changes:
        setattr(*change)
    return replaced


def fold_traced_pairs(
    network: nn.Module, example: Callable[[], Sequence[Tensor]], watched: Collection[nn.Module]
) -> None:
    """Fold every pair that ``example`` runs in a row, in a network of any build.

    Hooks cannot see whether a convolution's output has a second reader. So the example is run
    again, and the network is put back as it was if the result has changed.
    """
    if not any(map(is_batch_norm, network.modules())):
        return
    calls: list[tuple[nn.Module, Tensor]] = []

    def record(module: nn.Module, inputs: tuple, output: Tensor) -> None:
        calls.append((module, inputs[0] if is_batch_norm(module) else output))

    hooks = [
        module.register_forward_hook(record)
        for module in network.modules()
        # Other subclasses may standardise their weights, which would undo the folding.
        if type(module).__name__ in ('Conv2d', 'Conv2dSame') or is_batch_norm(module)
    ]
    before = example()
    for hook in hooks:
        hook.remove()
    counts = Counter(module for module, _ in calls)
    once = [(module, id(maps)) for module, maps in calls if counts[module] == 1]
    convs = {maps: module for module, maps in once if not is_batch_norm(module)}
    pairs = [(convs[maps], norm) for norm, maps in once if is_batch_norm(norm) and maps in convs]
    replaced = fold(network, pairs, watched)
    results = zip(before, example(), strict=True)
    if not all((old - new).abs().max() <= 1e-3 * old.abs().max() for old, new in results):
        for change in replaced:
            setattr(*change)


def _folded(conv: Any, norm: Any) -> tuple[Tensor, Tensor]:
    """Weight and bias of the one convolution that equals ``norm(conv(x))``."""
    weight, bias = conv.weight, getattr(conv, 'bias', None)
    # The frozen BatchNorm of transformers has this epsilon, but not as an attribute.
    scale = (norm.running_var + getattr(norm, 'eps', 1e-5)).rsqrt()
    centre = -norm.running_mean if bias is None else bias - norm.running_mean
    if norm.weight is None:
        return weight * scale[:, None, None, None], centre * scale
    scale = scale * norm.weight
    return weight * scale[:, None, None, None], norm.bias.addcmul(centre, scale)
