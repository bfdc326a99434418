"""Ask a frozen copy of an OmDet, which finds what the model finds, sooner."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from mmdet.structures import SampleList
from mmdet.utils import InstanceList
from torch import Tensor, nn

from mmdet_omdet.models import prediction
from mmdet_omdet.models.backbone import TimmBackbone
from mmdet_omdet.models.head import starting_point
from mmdet_omdet.ops.fast.frozen_copy import FrozenCopy
from mmdet_omdet.ops.fast.graph_replay import GraphReplay
from mmdet_omdet.ops.precision import computing_in, fast_dtype

REMEMBERED_QUESTIONS = 8


class FrozenOmDet(FrozenCopy):
    """It keeps the tensors of recent label lists, and a GPU replays its ``answer``."""

    def __init__(self, model: Any, dtype: torch.dtype, settings: tuple) -> None:
        super().__init__(model, dtype, ('backbone', 'neck'), [model.roi_head.text_encoder.tower])
        self.settings = settings
        self.questions = lru_cache(REMEMBERED_QUESTIONS)(
            partial(prediction.questions, self.model.roi_head)
        )
        self.answer: Callable[..., tuple[Tensor, ...]] = partial(_answer, self.model, dtype)
        # Other libraries' networks may read tensors from caches that a graph would outlive.
        backbone = self.model.backbone
        if isinstance(backbone, TimmBackbone) or type(backbone).__module__.startswith('mmdet.'):
            self.answer = GraphReplay(self.answer)


# Beside the models rather than in them, where copying or saving a model would meet CUDA graphs.
COPIES: WeakKeyDictionary[nn.Module, FrozenOmDet] = WeakKeyDictionary()


def find_frozen(model: Any, inputs: Tensor, samples: SampleList, rescale: bool) -> InstanceList:
    """``model.find``, by a copy that is made again whenever the model has changed."""
    head, dtype = model.roi_head, fast_dtype(inputs.device)
    dense = head.dense and (head.dense.num_queries, head.dense.iou_threshold)
    settings = (inputs.device, dtype, head.max_labels, head.shortlist, head.anywhere, dense)
    requests = head.requests(samples)
    sizes, proposals = starting_point(model.proposals(inputs, samples), samples, inputs.device)
    # What the copy keeps must be usable in and outside of inference mode.
    with torch.inference_mode(False), torch.no_grad():
        if is_new := model not in COPIES or COPIES[model].settings != settings:
            COPIES[model] = FrozenOmDet(model, dtype, settings)
        asked = COPIES[model].questions(requests)
        found = COPIES[model].answer(inputs, sizes, *asked.words, *(proposals or ()))
    # Checked afterwards, while a GPU is still busy with the answer.
    is_current = is_new or COPIES[model].matches(model)
    detections = prediction.by_image(asked, prediction.report(head, asked, found, samples, rescale))
    if not is_current:
        del COPIES[model]
        return find_frozen(model, inputs, samples, rescale)
    for image in {requests[index][0] for index in prediction.crowded(head, asked, found)}:
        own = slice(image, image + 1)
        detections[own] = model.find(inputs[own], samples[own], rescale)
    return detections


def _answer(
    model: Any, dtype: torch.dtype, inputs: Tensor, sizes: Tensor, *rest: Tensor
) -> tuple[Tensor, ...]:
    """``prediction.answer`` from pixels; ``rest`` are the words, and any learned proposals."""
    words, proposals = (rest[:-2], rest[-2:]) if model.with_rpn else (rest, None)
    # Autocast's cache would leave a graph with weights that are freed later.
    with computing_in(inputs.device, dtype, cache_enabled=False):
        scene = model.roi_head.look(model.extract_feat(inputs), sizes, proposals)
        return prediction.answer(model.roi_head, scene, words)
