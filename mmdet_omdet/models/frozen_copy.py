"""A copy of a detector that only predicts, and does so sooner than the detector itself."""

import copy
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from mmdet.models.necks import FPN
from torch import Tensor, nn

from mmdet_omdet.models import prediction
from mmdet_omdet.models.backbone import TimmBackbone
from mmdet_omdet.models.fused_blocks import fold_for_good
from mmdet_omdet.ops.fast.folded_norm import is_batch_norm
from mmdet_omdet.ops.fast.graph_replay import GraphReplay
from mmdet_omdet.ops.fast.packed_linear import pack_linear_layers
from mmdet_omdet.ops.precision import computing_in

REMEMBERED_QUESTIONS = 8


class FrozenCopy:
    """BatchNorm is folded, the weights have the type that is computed in, the tensors of recent
    label lists are kept, and a GPU replays graphs. Weights that need no change are shared.

    Attributes:
        questions: ``prediction.questions``, given a tuple of requests.
        answer: ``OmDet.answer``.
    """

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self.dtype = dtype
        tensors = _tensors(model)
        self._stamp = _stamp(model)
        # A change through ``.data`` counts no version, so a value of each tensor is watched too.
        filled = (tensor for tensor in tensors if tensor.numel() and tensor.is_floating_point())
        self._watched = [tensor.detach().as_strided((1,), (1,)) for tensor in filled]
        self._values = torch.cat(self._watched)

        frozen = _sharing_copy(model, tensors)
        fold_for_good(frozen.backbone)
        _fold_layer_scales(frozen.backbone)
        if dtype != torch.float32:
            _lower_precision(frozen, dtype)
        pack_linear_layers(frozen)
        self.questions = lru_cache(REMEMBERED_QUESTIONS)(
            partial(prediction.questions, frozen.roi_head)
        )
        self.answer: Callable[..., tuple[Tensor, ...]] = partial(_answer, frozen, dtype)
        # Other libraries' networks may read tensors from caches that a graph would outlive.
        backbone = frozen.backbone
        if isinstance(backbone, TimmBackbone) or type(backbone).__module__.startswith('mmdet.'):
            self.answer = GraphReplay(self.answer)
        self.device = self._values.device

    def matches(self, model: nn.Module) -> Tensor | bool:
        """Whether ``model`` has the weights and settings that were copied; it does not wait."""
        if _stamp(model) != self._stamp:
            return False
        return torch.cat(self._watched).isclose(self._values, 0, 0, equal_nan=True).all()


def _answer(frozen: Any, dtype: torch.dtype, inputs: Tensor, *rest: Tensor) -> tuple[Tensor, ...]:
    # Autocast's cache would leave a graph with weights that are freed later.
    with computing_in(inputs.device, dtype, cache_enabled=False):
        return frozen.answer(inputs, *rest)


def _tensors(model: nn.Module) -> list[Tensor]:
    return [
        tensor
        for module in model.modules()
        for tensor in (*module._parameters.values(), *module._buffers.values())
        if tensor is not None
    ]


def _stamp(model: Any) -> list:
    head = model.roi_head
    dense = head.dense and (head.dense.num_queries, head.dense.iou_threshold)
    versions = [(t.data_ptr(), 0 if t.is_inference() else t._version) for t in _tensors(model)]
    return [head.max_labels, head.shortlist, dense, *versions]


def _sharing_copy(model: Any, tensors: Sequence[Tensor]) -> Any:
    shared: dict[int, Any] = {
        id(t): nn.Parameter(t.detach(), False) if isinstance(t, nn.Parameter) else t.detach()
        for t in tensors
    }
    tower = model.roi_head.text_encoder.tower
    return copy.deepcopy(model, shared | {id(tower): tower})


def _fold_layer_scales(backbone: nn.Module) -> None:
    """A block of timm's ConvNeXt scales the output of its last layer."""
    block: Any
    for block in backbone.modules():
        is_scaled = getattr(block, 'gamma', None) is not None
        if (
            is_scaled
            and type(block).__module__ == 'timm.models.convnext'
            and isinstance(last := block.mlp.fc2, nn.Linear)
            and last.bias is not None
        ):
            last.weight.data = last.weight * block.gamma[:, None]
            last.bias.data = last.bias * block.gamma
            block.gamma = None


def _lower_precision(frozen: Any, dtype: torch.dtype) -> None:
    """Cast once what autocast would cast at every call, and keep the large maps in that type."""
    for module in frozen.roi_head.modules():
        if isinstance(module, nn.Linear | nn.MultiheadAttention):
            _cast(module, dtype)
    for part in filter(None, (frozen.backbone, getattr(frozen, 'neck', None))):
        for module in part.modules():
            if not is_batch_norm(module):
                _cast(module, dtype)
            if isinstance(module, nn.LayerNorm | nn.GroupNorm) or type(module) is FPN:
                module.forward = partial(_without_autocast, module.forward, dtype)


def _cast(module: nn.Module, dtype: torch.dtype) -> None:
    for parameter in module.parameters(recurse=False):
        parameter.data = parameter.data.to(dtype)


def _without_autocast(
    forward: Callable, dtype: torch.dtype, maps: Any, *args: Any, **kwargs: Any
) -> Any:
    """CUDA's autocast would normalise and upsample in float32."""
    is_one = isinstance(maps, Tensor)
    with torch.autocast((maps if is_one else maps[0]).device.type, enabled=False):
        maps = maps.to(dtype) if is_one else [level.to(dtype) for level in maps]
        return forward(maps, *args, **kwargs)
