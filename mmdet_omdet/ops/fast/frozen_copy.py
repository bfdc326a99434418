"""A copy of a model that only predicts, so that the rewrites may change its weights."""

import copy
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from mmdet_omdet.ops.fast.rewrites import Prediction, accelerate


class FrozenCopy:
    """Weights that need no change are shared with the model.

    Args:
        map_makers: The names of the model's parts that ``Prediction`` calls so.
        shared: Other objects of the model that are not to be copied.
    """

    def __init__(
        self,
        model: nn.Module,
        dtype: torch.dtype,
        map_makers: Sequence[str] = (),
        shared: Sequence[object] = (),
    ) -> None:
        tensors = _tensors(model)
        self._versions = _versions(model)
        # A change through ``.data`` counts no version, so a value of each tensor is watched too.
        filled = (tensor for tensor in tensors if tensor.numel() and tensor.is_floating_point())
        self._watched = [tensor.detach().as_strided((1,), (1,)) for tensor in filled]
        self._values = torch.cat(self._watched)

        views: dict[int, Any] = {
            id(t): nn.Parameter(t.detach(), False) if isinstance(t, nn.Parameter) else t.detach()
            for t in tensors
        }
        self.model: Any = copy.deepcopy(model, views | {id(own): own for own in shared})
        parts = [part for name, part in self.model.named_children() if name in map_makers]
        accelerate(self.model, Prediction(dtype, parts))

    def matches(self, model: nn.Module) -> Tensor | bool:
        """Whether ``model`` has the weights that were copied; it does not wait for the device."""
        if _versions(model) != self._versions:
            return False
        return torch.cat(self._watched).isclose(self._values, 0, 0, equal_nan=True).all()


@cache
def notices_changes() -> bool:
    """Whether this torch still counts changes to weights under the private names used here."""
    try:
        with torch.inference_mode(False):
            layer = nn.BatchNorm1d(1)
            before = _versions(layer)
            layer.reset_parameters()
            return all(old != new for old, new in zip(before, _versions(layer), strict=True))
    except AttributeError:
        return False


def _tensors(model: nn.Module) -> list[Tensor]:
    return [
        tensor
        for module in model.modules()
        for tensor in (*module._parameters.values(), *module._buffers.values())
        if tensor is not None
    ]


def _versions(model: nn.Module) -> list[tuple[int, int]]:
    # A tensor that was made in inference mode counts no versions.
    return [(t.data_ptr(), 0 if t.is_inference() else t._version) for t in _tensors(model)]
