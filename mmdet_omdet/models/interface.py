"""What the commands need of a detector, whichever kind it is."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmdet.models.dense_heads import SSDHead
from mmdet.structures import SampleList
from mmengine.model import is_model_wrapper
from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.class_names import match_names
from mmdet_omdet.models.backbone import ZooBackbone
from mmdet_omdet.models.head import OmDetHead
from mmdet_omdet.models.hub.base import HubModel
from mmdet_omdet.models.hub.fixed import HubDetector
from mmdet_omdet.models.loss import require_finite
from mmdet_omdet.models.stock_caps import follow_crowds
from mmdet_omdet.models.text_encoder import TextEncoder
from mmdet_omdet.zoo.class_rows import with_classes
from mmdet_omdet.zoo.mmdet_detectors import build_for


class Detector:
    """An mmdet model whose outputs are fixed classes.

    Args:
        model: With or without a DDP wrapper.
        classes: The names of its outputs.

    Attributes:
        model: The bare model.
        pipeline: The config of the steps that make its input from an image.
        reads_names: Whether it has OmDet's head, which turns names into label features.
        answers_by_name: Whether the model's own ``labels`` index each sample's ``text``.
        score_threshold: From which score on its detections are shown by default.
    """

    reads_names = answers_by_name = False
    score_threshold = 0.3

    def __init__(
        self, model: nn.Module, classes: Sequence[str] = (), pipeline: Sequence[dict] = ()
    ) -> None:
        self._wrapped: Any = model
        self.model: Any = _bare(model)
        if isinstance(head := getattr(self.model, 'bbox_head', None), SSDHead):
            head.loss_cls = None  # mmdet 3.3 looks for it when it predicts, and SSD has none.
        self.pipeline = list(pipeline)
        self._classes = tuple(classes)
        if not self.answers_by_name:  # OmDet's head does so itself.
            follow_crowds(self.model)

    @property
    def labels(self) -> tuple[str, ...]:
        """What it finds unless it is asked for something else."""
        return self._classes

    @property
    def takes_new_words(self) -> bool:
        """Whether it can be asked for names other than its labels, and for a caption."""
        return False

    @property
    def text_encoder(self) -> TextEncoder:
        """For the jobs that work on label features."""
        raise UserError('This detector has fixed classes, and so no label features or prompts.')

    @property
    def backbones(self) -> list[nn.Module]:
        """The parts that make the features, which tuning only the head leaves alone."""
        parts = [part for name, part in self.model.named_children() if name in ('backbone', 'neck')]
        return [part.borrowed if isinstance(part, ZooBackbone) else part for part in parts]

    def inherited(
        self, weights: dict[str, Tensor], theirs: Sequence[str], config: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        """Fit weights for the classes ``theirs`` to this model, which ``config`` built."""
        if self.answers_by_name:
            return weights
        return with_classes(weights, theirs, self._classes, lambda count: build_for(config, count))

    def lacks(self, names: Sequence[str]) -> list[str]:
        """Those of ``names`` that it cannot be asked for."""
        known = names if self.takes_new_words else match_names(names, self.labels)
        return [name for name in names if name not in known]

    @torch.no_grad()
    def predict(self, batch: dict) -> SampleList:
        """Samples with ``pred_instances``, whose ``labels`` index each sample's ``text``."""
        samples = self.model.test_step(batch)
        for sample in () if self.answers_by_name else samples:
            found, wanted = sample.pred_instances, sample.text
            asked_as = {own: name for name, own in match_names(wanted, self.labels).items()}
            positions = [wanted.index(asked_as[n]) if n in asked_as else -1 for n in self.labels]
            found.labels = found.labels.new_tensor(positions)[found.labels]
            found = sample.pred_instances = found[found.labels >= 0]
            found.label_names = [wanted[label] for label in found.labels.tolist()]
        return samples

    def learn(self, batch: dict, optim_wrapper: Any) -> dict[str, Tensor]:
        """Take one step on the loss of a batch, and return its parts and their sum 'loss'."""
        losses = self._wrapped.train_step(batch, optim_wrapper=optim_wrapper)
        require_finite(losses['loss'], batch['data_samples'])
        return losses

    def stored_config(self, config: dict[str, Any]) -> dict[str, Any]:
        """The plain ``config`` that built the model, as a checkpoint must hold it."""
        if isinstance(backbone := getattr(self.model, 'backbone', None), ZooBackbone):
            return config | dict(backbone=backbone.stored_config(config['backbone']))
        return config


class WordDetector(Detector):
    """A model with an ``OmDetHead``, which is told in words what to find."""

    reads_names = answers_by_name = True

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.text_encoder.labels)

    @property
    def takes_new_words(self) -> bool:
        return self.text_encoder.tower.name is not None

    @property
    def text_encoder(self) -> TextEncoder:
        return self.model.roi_head.text_encoder

    def stored_config(self, config: dict[str, Any]) -> dict[str, Any]:
        encoder, head = self.text_encoder, config['roi_head']
        tower = encoder.tower.name
        if tower is not None and Path(tower).is_dir():
            tower = str(Path(tower).resolve())
        text = (head.get('text_encoder') or {}) | dict(tower=tower, tower_dim=encoder.tower_dim)
        head = head | dict(text_encoder=text)
        if dense := self.model.roi_head.dense:
            head['dense_proposals'] = head['dense_proposals'] | dict(objects=dense.objects)
        return super().stored_config(config) | dict(roi_head=head)


class PretrainedDetector(Detector):
    """A detector of Hugging Face transformers, with fixed classes or an open vocabulary."""

    answers_by_name = True

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # A published threshold suits a long training. After a short one, scores are lower.
        own = self.model.score_threshold
        self.score_threshold = min(own, self.score_threshold) if self._classes else own

    @property
    def labels(self) -> tuple[str, ...]:
        return self._classes if self.takes_new_words else self.model.labels

    @property
    def takes_new_words(self) -> bool:
        return not isinstance(self.model, HubDetector)

    @property
    def text_encoder(self) -> TextEncoder:
        raise UserError('Only an OmDet has label features, prompts and a graph to export.')

    @property
    def backbones(self) -> list[nn.Module]:
        return self.model.backbones

    def inherited(
        self, weights: dict[str, Tensor], theirs: Sequence[str], config: Mapping[str, Any]
    ) -> dict[str, Tensor]:
        return weights if self.takes_new_words else self.model.inherited(weights, theirs)

    def stored_config(self, config: dict[str, Any]) -> dict[str, Any]:
        return config | self.model.stored_config()


def detector_of(
    model: nn.Module, classes: Sequence[str] = (), pipeline: Sequence[dict] = ()
) -> Detector:
    """The view of a model that fits its kind; the arguments are ``Detector``'s."""
    if isinstance(_bare(model), HubModel):
        return PretrainedDetector(model, classes, pipeline)
    is_omdet = isinstance(getattr(_bare(model), 'roi_head', None), OmDetHead)
    return (WordDetector if is_omdet else Detector)(model, classes, pipeline)


def _bare(model: Any) -> nn.Module:
    return model.module if is_model_wrapper(model) else model
