"""The OmDet detector."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from mmdet.models.detectors import TwoStageDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.utils import InstanceList
from mmengine.config import ConfigDict
from torch import Tensor

from mmdet_omdet.errors import UserError
from mmdet_omdet.models import prediction
from mmdet_omdet.models.backbone import TimmBackbone
from mmdet_omdet.models.frozen_copy import FrozenCopy
from mmdet_omdet.models.fused_blocks import fuse_blocks
from mmdet_omdet.models.head import starting_point
from mmdet_omdet.ops.fast.fused_conv import use_winograd
from mmdet_omdet.ops.precision import computing_in, fast_dtype

# Beside the models rather than in them, where copying or saving a model would meet CUDA graphs.
_COPIES: 'WeakKeyDictionary[OmDet, FrozenCopy]' = WeakKeyDictionary()


@MODELS.register_module()
class OmDet(TwoStageDetector):
    """Sparse R-CNN's layout with an ``OmDetHead``, channels-last, in the device's fastest type.

    It takes the arguments of ``SparseRCNN``. The neck's ``in_channels`` may be left to a
    ``TimmBackbone``, and ``rpn_head`` is None if the head makes dense proposals.
    """

    def __init__(
        self, backbone: dict, neck: dict | None = None, test_cfg: dict | None = None, **kwargs: Any
    ) -> None:
        test_cfg = ConfigDict(dict(rpn=None, rcnn=None) | (test_cfg or {}))
        super().__init__(backbone, test_cfg=test_cfg, **kwargs)
        if neck and isinstance(self.backbone, TimmBackbone):
            neck = dict(in_channels=self.backbone.channels) | neck
            given, read = self.backbone.strides[neck.get('start_level', 0) :], self.roi_head.strides
            if given[: len(read)] != read[: len(given)]:
                raise UserError(
                    f'The backbone gives maps of strides {given}, but the head reads {read}. '
                    'Change model.backbone.out_indices or model.roi_head.strides.'
                )
        if neck:
            self.neck = MODELS.build(neck)
        fuse_blocks(self.backbone)
        use_winograd(self)
        self.to(memory_format=torch.channels_last)

    def extract_feat(self, batch_inputs: Tensor) -> Sequence[Tensor]:
        """The feature pyramid."""
        return super().extract_feat(batch_inputs.contiguous(memory_format=torch.channels_last))

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        """The losses of a batch."""
        proposals = self._proposals(batch_inputs, batch_data_samples)
        with computing_in(batch_inputs.device, fast_dtype(batch_inputs.device)):
            maps = self.extract_feat(batch_inputs)
            return self.roi_head.loss(maps, proposals, batch_data_samples)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True
    ) -> SampleList:
        """Add ``pred_instances`` to each sample.

        In evaluation mode and without gradients, a ``FrozenCopy`` does the work.
        """
        is_plain = self.training or torch.is_grad_enabled()
        find = self._find_plainly if is_plain else self._find_quickly
        return self._predict(find, batch_inputs, batch_data_samples, rescale)

    def answer(self, inputs: Tensor, sizes: Tensor, *rest: Tensor) -> tuple:
        """``prediction.answer`` from pixels; ``rest`` are the words, and any learned proposals."""
        words, proposals = (rest[:-2], rest[-2:]) if self.with_rpn else (rest, None)
        scene = self.roi_head.look(self.extract_feat(inputs), sizes, proposals)
        return prediction.answer(self.roi_head, scene, words)

    def train(self, mode: bool = True) -> 'OmDet':
        """Switch modes. Training needs the memory of the frozen copy."""
        if mode:
            _COPIES.pop(self, None)
        return super().train(mode)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> tuple:
        """Boxes and scores in the network's own pixels, for tools that count operations."""
        samples = self._predict(self._find_plainly, batch_inputs, batch_data_samples, False)
        return tuple((s.pred_instances.bboxes, s.pred_instances.scores) for s in samples)

    def _predict(
        self, find: Callable, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool
    ) -> SampleList:
        """Padding changes features, and a caption rules out a shortlist. Images run together only
        if they agree in both, so a detection never depends on the rest of the batch."""
        groups = defaultdict(list)
        for image, sample in zip(batch_inputs, batch_data_samples, strict=True):
            height, width = sample.get('pad_shape', batch_inputs.shape[2:])
            key = (height, width, sample.get('caption') is None)
            groups[key].append((image[:, :height, :width], sample))
        for group in groups.values():
            images, samples = map(list, zip(*group, strict=True))
            self.add_pred_to_datasample(samples, find(torch.stack(images), samples, rescale))
        return batch_data_samples

    def _find_plainly(self, inputs: Tensor, samples: SampleList, rescale: bool) -> InstanceList:
        proposals = self._proposals(inputs, samples)
        with computing_in(inputs.device, fast_dtype(inputs.device)):
            return self.roi_head.predict(self.extract_feat(inputs), proposals, samples, rescale)

    def _find_quickly(self, inputs: Tensor, samples: SampleList, rescale: bool) -> InstanceList:
        dtype, frozen, is_new = fast_dtype(inputs.device), _COPIES.get(self), False
        requests = tuple(map(self.roi_head.request, samples))
        sizes, proposals = starting_point(self._proposals(inputs, samples), samples, inputs.device)
        # What the copy keeps must be usable in and outside of inference mode.
        with torch.inference_mode(False), torch.no_grad():
            if frozen is None or (frozen.device, frozen.dtype) != (inputs.device, dtype):
                frozen = _COPIES[self] = FrozenCopy(self, dtype)
                is_new = True
            asked = frozen.questions(requests)
            found = frozen.answer(inputs, sizes, *asked.words, *(proposals or ()))
        # Checked afterwards, while a GPU is still busy with the answer.
        is_current = is_new or frozen.matches(self)
        detections = prediction.report(self.roi_head, asked, found, samples, rescale)
        if is_current:
            for image in prediction.crowded(self.roi_head, asked, found):
                own = slice(image, image + 1)
                detections[own] = self._find_plainly(inputs[own], samples[own], rescale)
            return detections
        del _COPIES[self], frozen
        return self._find_quickly(inputs, samples, rescale)

    def _proposals(self, inputs: Tensor, samples: SampleList) -> InstanceList | None:
        # The RPN head takes only a type and a device from its input; sizes need float32.
        return self.rpn_head.predict([inputs], samples) if self.with_rpn else None
