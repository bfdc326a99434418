"""The OmDet detector."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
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
from mmdet_omdet.ops.precision import fast_dtype


@MODELS.register_module()
class OmDet(TwoStageDetector):
    """Sparse R-CNN's layout with an ``OmDetHead``, channels-last, in the device's fastest type.

    It takes the arguments of ``SparseRCNN``. The neck's ``in_channels`` may be left to a
    ``TimmBackbone``, and ``rpn_head`` is None if the head makes dense proposals.
    """

    def __init__(
        self, backbone: dict, neck: dict, test_cfg: dict | None = None, **kwargs: Any
    ) -> None:
        test_cfg = ConfigDict(dict(rpn=None, rcnn=None) | (test_cfg or {}))
        super().__init__(backbone, test_cfg=test_cfg, **kwargs)
        if isinstance(self.backbone, TimmBackbone):
            neck = dict(in_channels=self.backbone.channels) | neck
            given, read = self.backbone.strides[neck.get('start_level', 0) :], self.roi_head.strides
            if given[: len(read)] != read[: len(given)]:
                raise UserError(
                    f'The backbone gives maps of strides {given}, but the head reads {read}. '
                    'Change model.backbone.out_indices or model.roi_head.strides.'
                )
        self.neck = MODELS.build(neck)
        self.to(memory_format=torch.channels_last)

    def extract_feat(self, batch_inputs: Tensor) -> Sequence[Tensor]:
        """The feature pyramid."""
        return super().extract_feat(batch_inputs.contiguous(memory_format=torch.channels_last))

    def loss(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> dict[str, Tensor]:
        """The losses of a batch."""
        proposals = self._proposals(batch_inputs, batch_data_samples)
        with _fast_precision(batch_inputs.device):
            maps = self.extract_feat(batch_inputs)
            return self.roi_head.loss(maps, proposals, batch_data_samples)

    def predict(
        self, batch_inputs: Tensor, batch_data_samples: SampleList, rescale: bool = True
    ) -> SampleList:
        """Add ``pred_instances`` to each sample.

        Padding changes features, so images run together only if they need the same padding:
        a detection never depends on the rest of the batch.
        """
        groups = defaultdict(list)
        for index, sample in enumerate(batch_data_samples):
            groups[tuple(sample.get('pad_shape', batch_inputs.shape[2:]))].append(index)
        for (height, width), indices in groups.items():
            inputs = batch_inputs[indices, :, :height, :width]
            samples = [batch_data_samples[index] for index in indices]
            proposals = self._proposals(inputs, samples)
            with _fast_precision(inputs.device):
                maps = self.extract_feat(inputs)
                found = self.roi_head.predict(maps, proposals, samples, rescale)
            self.add_pred_to_datasample(samples, found)
        return batch_data_samples

    def _forward(self, batch_inputs: Tensor, batch_data_samples: SampleList) -> tuple:
        """Boxes and scores in the network's own pixels, for tools that count operations."""
        samples = self.predict(batch_inputs, batch_data_samples, rescale=False)
        return tuple((s.pred_instances.bboxes, s.pred_instances.scores) for s in samples)

    def _proposals(self, inputs: Tensor, samples: SampleList) -> InstanceList | None:
        # The RPN head takes only a type and a device from its input; sizes need float32.
        return self.rpn_head.predict([inputs], samples) if self.with_rpn else None


def _fast_precision(device: torch.device) -> AbstractContextManager:
    dtype = fast_dtype(device)
    return nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype)
