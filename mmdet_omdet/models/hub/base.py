"""What all hub detectors share: their stored form, their input, and their results."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict
from typing import Any

import torch
from mmdet.structures import DetDataSample, SampleList
from mmengine.model import BaseModel
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmdet_omdet.models.hub.pixels import SamplesToDevice, View, Viewer
from mmdet_omdet.ops.fast.rewrites import accelerate
from mmdet_omdet.zoo.hf_detectors import Blueprint
from mmdet_omdet.zoo.hf_kinds import size_step
from mmdet_omdet.zoo.hf_weights import SavedForm

# What the families call the network that reads the image.
BACKBONES = ('backbone', 'conv_encoder', 'vision_backbone', 'vision_model', 'vit')


class HubModel(BaseModel):
    """The ``labels`` of its detections index each sample's ``text``, and it learns by those too.

    Images are never padded to each other's size, so none affects the result of another.

    Attributes:
        network: Its ``model`` is transformers' own.
        frozen: The parts that are never trained.
        score_threshold: The score from which the detector as published is usually right.
    """

    score_threshold: float

    def __init__(self, blueprint: Blueprint, model: Any) -> None:
        super().__init__(SamplesToDevice())
        self.blueprint = blueprint
        self.network: Any = nn.ModuleDict(dict(model=model))
        SavedForm(model, self.network)
        self.viewer = Viewer(blueprint.image_processor(), size_step(model.config))
        self.frozen: list[nn.Module] = []
        accelerate(model)

    @property
    def backbones(self) -> list[nn.Module]:
        """What ``--tune head`` leaves alone."""
        return [part for name, part in self.named_modules() if name.split('.')[-1] in BACKBONES]

    def stored_config(self) -> dict[str, Any]:
        """The arguments that build it again without any other file."""
        return dict(hf=None, blueprint=asdict(self.blueprint))

    def init_weights(self) -> None:
        """mmengine would have transformers draw the trained weights anew."""

    def train(self, mode: bool = True) -> 'HubModel':
        """BatchNorm keeps its statistics, which small batches cannot estimate."""
        super().train(mode)
        for part in (*self.frozen, *(m for m in self.modules() if isinstance(m, _BatchNorm))):
            part.eval()
        return self

    def forward(
        self, inputs: Sequence[Tensor], data_samples: SampleList, mode: str = 'predict'
    ) -> Any:
        """The losses of (3, h, w) BGR images, or their samples with ``pred_instances``."""
        views = list(map(self.viewer, inputs, data_samples))
        for view in views:
            view.frame = view.frame.to(self.network.model.device)
        if mode == 'loss':
            return self.loss(views)
        for group in alike(views, lambda view: tuple(view.sample.text)):
            for view, found in zip(group, self.find(group), strict=True):
                view.sample.pred_instances = _in_the_image(found, view.sample)
        return data_samples

    def loss(self, views: list[View]) -> dict[str, Tensor]:
        raise NotImplementedError

    def find(self, views: list[View]) -> list[InstanceData]:
        """``bboxes``, ``scores`` and ``labels`` for views of one size and one ``text``."""
        raise NotImplementedError


def alike(views: list[View], key: Callable[[View], Hashable] = lambda _: None) -> list[list[View]]:
    """Groups of one size and one ``key``, each of which can run as a batch."""
    groups = defaultdict(list)
    for view in views:
        groups[view.pixels.shape, key(view)].append(view)
    return list(groups.values())


def stacked(views: list[View]) -> Tensor:
    return torch.stack([view.pixels for view in views]).to(views[0].frame.device)


def _in_the_image(found: InstanceData, sample: DetDataSample) -> InstanceData:
    """Best first, in the pixels of the image before any resizing."""
    boxes = found.bboxes / found.bboxes.new_tensor(tuple(sample.get('scale_factor', (1, 1))) * 2)
    found.bboxes = boxes = boxes.clamp(min=0).minimum(boxes.new_tensor(sample.ori_shape[1::-1] * 2))
    found = found[(boxes[:, 2:] > boxes[:, :2]).all(1) & (found.labels >= 0)]
    found = found[found.scores.argsort(descending=True, stable=True)]
    found.label_names = [sample.text[label] for label in found.labels.tolist()]
    return found
