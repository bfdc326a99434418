"""Carry a detector's class layers over to other classes."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from mmdet_omdet.formats.class_names import match_names
from mmdet_omdet.zoo.building import skipping_initialisation

# Most layers hold, for each anchor, a row for each class and then any others, such as background.
_BOX_FOR_EACH_CLASS = '.fc_reg.'
_CLASSES_LAST = '.convs_pred.'  # YOLOv3


def with_classes(
    weights: dict[str, Tensor],
    theirs: Sequence[str],
    ours: Sequence[str],
    build: Callable[[int], nn.Module],
) -> dict[str, Tensor]:
    """A model's ``weights`` for the classes ``ours`` in place of ``theirs``.

    A class keeps the rows of its namesake. Any other starts as the mean of the old classes, which
    already tells objects from background.

    Args:
        build: Makes that model for a number of classes. What grows with it is a class layer.
    """
    result = copy.copy(weights)  # With the versions by which mmdet's modules read old names.
    if tuple(theirs) == tuple(ours):
        return result
    shared = match_names(ours, theirs)
    rows = [theirs.index(shared[name]) if name in shared else len(theirs) for name in ours]
    with skipping_initialisation(), torch.random.fork_rng([]):
        old, grown = (_shapes(build(len(theirs) + more)) for more in (0, 1))
    for name, shape in old.items():
        if name in weights and weights[name].shape == shape != grown[name]:
            each = grown[name][0] - shape[0]
            result[name] = _chosen(name, weights[name], each, len(theirs), rows)
    return result


def classes_in(checkpoint: Mapping[str, Any]) -> tuple[str, ...]:
    """The names that a checkpoint of this package, or of mmdet 2 or 3, gives its outputs."""
    meta = checkpoint.get('meta')
    meta = meta if isinstance(meta, Mapping) else {}
    own = (meta.get('omdet') or {}).get('model') or {}
    facts = own if 'classes' in own else meta.get('dataset_meta') or meta
    return tuple(map(str, facts.get('classes') or facts.get('CLASSES') or ()))


def _shapes(model: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in model.state_dict().items()}


def _chosen(name: str, tensor: Tensor, each: int, count: int, rows: list[int]) -> Tensor:
    """The tensor has ``each`` rows for each of ``count`` classes. Row ``count`` is their mean."""
    blocks = tensor[None].unflatten(1, (-1, each)) if _BOX_FOR_EACH_CLASS in name else None
    blocks = tensor.unflatten(0, (each, -1, 1)) if blocks is None else blocks
    first = blocks.shape[1] - count if _CLASSES_LAST in name else 0
    before, classes, after = blocks.tensor_split([first, first + count], 1)
    classes = torch.cat([classes, classes.mean(1, keepdim=True)], 1)
    return torch.cat([before, classes[:, rows], after], 1).flatten(0, 2)
