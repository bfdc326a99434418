"""The hub's open-vocabulary detectors, with OmDet's set loss."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.functional import pad
from torchvision.ops import batched_nms

from mmdet_omdet.models.hub.base import HubModel, alike, stacked
from mmdet_omdet.models.hub.pixels import View
from mmdet_omdet.models.hub.word_families import FAMILIES, Stages
from mmdet_omdet.models.loss import SetLoss
from mmdet_omdet.models.matching import stage_assigners
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.storage.plain_config import to_plain
from mmdet_omdet.zoo.building import quietly
from mmdet_omdet.zoo.hf_detectors import Blueprint, read_detector_files

# The logit of a label that a query was not asked for. It is never matched, and costs nothing.
NOT_ASKED = -1e4
# Of a longer list, a training image is asked for its own labels and a random rest.
MOST_TAUGHT = 80


@MODELS.register_module()
class HubWordDetector(HubModel):
    """An OWL, OmDet-Turbo or Grounding DINO.

    Args:
        hf, blueprint: As for ``HubDetector``.
        phrases: What it is told in place of some names. Training adds those of its data.
    """

    def __init__(
        self,
        hf: str | None = None,
        blueprint: dict | None = None,
        phrases: Sequence[Sequence[str]] = (),
    ) -> None:
        with quietly():
            if blueprint:
                plan = Blueprint(**to_plain(blueprint))
                model = plan.network()
            else:
                plan, _, weights = read_detector_files(str(hf))
                model = plan.network(weights=load_checkpoint(weights))
            super().__init__(plan, model)
            self.family = FAMILIES[model.config.model_type](
                model, str(plan.tokenizer), plan.padding
            )
        self.phrases = {name: phrase for name, phrase in phrases}
        self.score_threshold = self.family.score_threshold
        self.frozen = [part.requires_grad_(False) for part in self.family.text_tower]
        self.set_loss = SetLoss(stage_assigners(None))

    def stored_config(self) -> dict[str, Any]:
        # As pairs: in a config, a class named 'type' would be taken for one to build.
        return super().stored_config() | dict(phrases=list(self.phrases.items()))

    def loss(self, views: list[View]) -> dict[str, Tensor]:
        taught = {id(view): _taught_labels(view.sample) for view in views}
        samples, outputs = [], []
        for view in views:
            self.phrases.update(view.sample.get('phrases') or {})
        for group in alike(views, lambda view: (self._wording(view.sample), taught[id(view)])):
            samples += [view.sample for view in group]
            outputs.append(self._ask(group, taught[id(group[0])]))
        queries, width = (max(own.shape[axis] for _, own in outputs) for axis in (2, 3))
        boxes = torch.cat([pad(b, (0, 0, 0, queries - b.shape[2])) for b, _ in outputs], 1)
        margins = ((0, width - own.shape[3], 0, queries - own.shape[2]) for _, own in outputs)
        logits = [pad(o[1], m, value=NOT_ASKED) for o, m in zip(outputs, margins, strict=True)]
        return self.set_loss(boxes, torch.cat(logits, 1), samples)

    def find(self, views: list[View]) -> list[InstanceData]:
        names = views[0].sample.text
        boxes, logits = self._ask(views, [names.index(name) for name in dict.fromkeys(names)])
        return list(map(self._detections, boxes[-1], logits[-1].sigmoid()))

    def _detections(self, boxes: Tensor, scores: Tensor) -> InstanceData:
        if (overlap := self.family.nms_threshold) is None:
            best, labels = scores.max(1)
            return InstanceData(bboxes=boxes, scores=best, labels=labels)
        best, pairs = scores.flatten().topk(len(boxes))
        boxes, labels = boxes[pairs // scores.shape[1]], pairs % scores.shape[1]
        found = InstanceData(bboxes=boxes, scores=best, labels=labels)
        return found[batched_nms(boxes, best, labels, overlap)]

    def _wording(self, sample: DetDataSample) -> tuple[str, ...]:
        phrases: Mapping[str, str] = self.phrases | (sample.get('phrases') or {})
        return tuple(phrases.get(name, name.replace('_', ' ')) for name in sample.text)

    def _ask(self, views: list[View], labels: Sequence[int]) -> Stages:
        """Corners in pixels, and logits over all of ``text``. Each pass adds its own queries."""
        pixels, wording = stacked(views), self._wording(views[0].sample)
        all_boxes, all_logits = [], []
        for part in self.family.passes([wording[label] for label in labels]):
            asked = [labels[index] for index in part]
            boxes, own = self.family(pixels, [wording[label] for label in asked])
            logits = own.new_full((*own.shape[:3], len(wording)), NOT_ASKED)
            logits[..., asked] = own
            all_boxes.append(bbox_cxcywh_to_xyxy(boxes))
            all_logits.append(logits)
        frames = torch.stack([view.frame for view in views])[:, None]
        return torch.cat(all_boxes, 2) * frames, torch.cat(all_logits, 2)


def _taught_labels(sample: DetDataSample) -> tuple[int, ...]:
    present = set(sample.gt_instances.labels.tolist())
    absent = [label for label in range(len(sample.text)) if label not in present]
    room = min(max(MOST_TAUGHT - len(present), 0), len(absent))
    return tuple(sorted([*present, *random.sample(absent, room)]))
