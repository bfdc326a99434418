"""The OmDet detector."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from mmdet.models.detectors import TwoStageDetector
from mmdet.registry import MODELS
from mmdet.structures import SampleList
from mmdet.utils import InstanceList
from mmengine.config import ConfigDict
from torch import Tensor

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.backbone import TimmBackbone
from mmdet_omdet.models.frozen_prediction import COPIES, find_frozen
from mmdet_omdet.ops.fast.frozen_copy import notices_changes
from mmdet_omdet.ops.fast.rewrites import accelerate
from mmdet_omdet.ops.fast.switch import is_fast
from mmdet_omdet.ops.precision import computing_in, fast_dtype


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
        self.to(memory_format=torch.channels_last)
        accelerate(self)

    def extract_feat(self, batch_inputs: Tensor) -> Sequence[Tensor]:
        """The feature pyramid."""
        return super().extract_feat(batch_inputs.contiguous(memory_format=torch.channels_last))

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        """The losses of a batch."""
        proposals = self.proposals(batch_inputs, batch_data_samples)
        with computing_in(batch_inputs.device, fast_dtype(batch_inputs.device)):
            maps = self.extract_feat(batch_inputs)
            return self.roi_head.loss(maps, proposals, batch_data_samples)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True
    ) -> SampleList:
        """Add ``pred_instances`` to each sample.

        In evaluation mode and without gradients, a frozen copy does the work.
        """
        is_plain = self.training or torch.is_grad_enabled() or not (is_fast() and notices_changes())
        find = self.find if is_plain else partial(find_frozen, self)
        return self._predict(find, batch_inputs, batch_data_samples, rescale)

    def find(self, inputs: Tensor, samples: SampleList, rescale: bool) -> InstanceList:
        """The detections of images that have one padded size."""
        proposals = self.proposals(inputs, samples)
        with computing_in(inputs.device, fast_dtype(inputs.device)):
            return self.roi_head.predict(self.extract_feat(inputs), proposals, samples, rescale)

    def proposals(self, inputs: Tensor, samples: SampleList) -> InstanceList | None:
        """The learned boxes and queries, if the model has these."""
        # The RPN head takes only a type and a device from its input; sizes need float32.
        return self.rpn_head.predict([inputs], samples) if self.with_rpn else None

    def train(self, mode: bool = True) -> 'OmDet':
        """Switch modes. Training needs the memory of the frozen copy."""
        if mode:
            COPIES.pop(self, None)
        return super().train(mode)

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> tuple:
        """Boxes and scores in the network's own pixels, for tools that count operations."""
        samples = self._predict(self.find, batch_inputs, batch_data_samples, False)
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
