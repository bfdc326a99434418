"""The head as mmdet calls it: the loss and the predictions of a cascade."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample, SampleList
from mmdet.utils import InstanceList
from torch import Tensor

from mmdet_omdet.errors import UserError
from mmdet_omdet.models import prediction
from mmdet_omdet.models.cascade import Cascade, Scene
from mmdet_omdet.models.crowds import note_too_few, queries_for
from mmdet_omdet.models.dense_proposals import Cells
from mmdet_omdet.models.known_words import note_unknown, within_reach
from mmdet_omdet.models.loss import SetLoss
from mmdet_omdet.models.matching import stage_assigners
from mmdet_omdet.models.task import Task, Wording
from mmdet_omdet.ops.host_values import sent


@MODELS.register_module()
class OmDetHead(Cascade):
    """Takes the place of ``SparseRoIHead``, and finds what each image's words ask for.

    A data sample's ``text`` holds its label names, by default the model's own. ``phrases`` may
    map names to what the text tower is told, and ``caption`` makes the task one of grounding.

    Args:
        loss: Arguments of ``SetLoss``.
        train_cfg: ``assigner``, or as in Sparse R-CNN a list with one such entry per stage.
        args, kwargs: Those of ``Cascade``.

    Attributes:
        also_merged: Also ask for a sample's labels together with the model's other ones, and put
            those detections into the ``merged`` of its own.
    """

    with_bbox = True
    with_mask = False
    with_shared_head = False

    def __init__(
        self,
        *args: Any,
        loss: dict | None = None,
        train_cfg: dict | list[dict] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.set_loss = SetLoss(stage_assigners(train_cfg), **(loss or {}))
        self.also_merged = False
        self._named_unknown: set[str] = set()

    def loss(
        self, maps: Sequence[Tensor], proposals: InstanceList | None, samples: SampleList
    ) -> dict[str, Tensor]:
        """The losses of a batch in which each image has its own task."""
        if any('text' not in sample for sample in samples):
            raise UserError(
                'OmDetHead was not told the names of the classes. Add '
                "custom_hooks = [dict(type='OmDetHook')] to the config."
            )
        tasks = [
            Task(image, asked.phrases, tuple(range(len(asked.names))), asked.caption)
            for image, asked in enumerate(map(self.request, samples))
        ]
        scene = self.look(maps, *starting_point(proposals, samples, maps[0].device))
        self._make_room(scene, max(len(sample.gt_instances) for sample in samples))
        stages = self(scene, self.text_encoder(tasks))
        with torch.autocast(maps[0].device.type, enabled=False):
            losses = self.set_loss(stages.boxes[1:], stages.logits, samples)
            if isinstance(scene.start, Cells):
                assert self.dense is not None
                cells, logits = scene.start, stages.cell_logits[None]
                stand_ins = self.dense.stand_ins(cells, logits)
                dense = self.set_loss(
                    cells.boxes[None], logits, samples, self.dense.matches, stand_ins
                )
                losses |= {f'dense.{name}': value for name, value in dense.items()}
        return losses

    def predict(
        self,
        maps: Sequence[Tensor],
        proposals: InstanceList | None,
        samples: SampleList,
        rescale: bool = False,
    ) -> InstanceList:
        """Detections of each image; ``labels`` index the names that it was given."""
        asked = prediction.questions(self, self.requests(samples))
        scene = self.look(maps, *starting_point(proposals, samples, maps[0].device))
        found = prediction.answer(self, scene, asked.words)
        results = prediction.report(self, asked, found, samples, rescale)
        for index, count in prediction.crowded(self, asked, found).items():
            own = asked.of_request(index)
            found = prediction.answer(self, replace(scene, queries=count), own.words)
            (results[index],) = prediction.report(self, own, found, samples, rescale)
        return prediction.by_image(asked, results)

    def requests(self, samples: SampleList) -> tuple[tuple[int, Wording], ...]:
        """What is asked in prediction, as ``Questions`` holds it."""
        own = [*enumerate(self.answerable(self.request(sample)) for sample in samples)]
        merged = [(image, self._merged(request)) for image, request in own if self.also_merged]
        return (*own, *(pair for pair in merged if pair not in own))

    def answerable(self, request: Wording) -> Wording:
        """Mark the words that the model cannot know, and name each to the user once."""
        if self.any_word or self.text_encoder.may_know_new_words:
            return request
        request = within_reach(self.text_encoder, request)
        new = sorted(request.unknown - self._named_unknown)
        if new and self.text_encoder.tower.name:  # The commands explain fixed classes themselves.
            self._named_unknown.update(new)
            note_unknown(new)
        return request

    def request(self, sample: DetDataSample) -> Wording:
        """What a sample asks for."""
        names = sample.text if 'text' in sample else list(self.text_encoder.labels)
        if isinstance(names, str):  # mmdet's own way to write a list: 'cat . dog .'
            names = [name.strip() for name in names.removesuffix(' .').split(' . ')]
        if not names:
            raise UserError('There is nothing to find: this model needs labels or a caption.')
        phrases = map(sample.get('phrases', {}).get, names, self.text_encoder.phrases_for(names))
        return Wording(tuple(names), tuple(phrases), sample.get('caption'))

    def expect(self, images: Sequence[Sequence[str]], weight: int) -> None:
        """Prepare for training images with these objects; each stands for ``weight`` images."""
        if self.dense is not None:
            counts = [len(image) for image in images]
            self.dense.objects = statistics.median_low(counts), max(counts)

    def _merged(self, request: Wording) -> Wording:
        """With the model's other labels at the end, if it has any of these."""
        labels = self.text_encoder.labels
        asked = {*request.phrases, *self.text_encoder.phrases_for(request.names)}
        others = {name: phrase for name, phrase in labels.items() if phrase not in asked}
        if request.caption is not None or len(others) == len(labels):
            return request
        names, phrases = (*request.names, *others), (*request.phrases, *others.values())
        return replace(request, names=names, phrases=phrases)

    def _make_room(self, scene: Scene, objects: int) -> None:
        """Give a training batch the queries for its most crowded image."""
        if self.dense is not None:
            scene.queries = queries_for(objects, self.dense.num_queries)
        if objects > scene.queries:
            note_too_few(scene.queries, self.dense is not None)


def starting_point(
    proposals: InstanceList | None, samples: SampleList, device: torch.device
) -> tuple[Tensor, tuple[Tensor, Tensor] | None]:
    """The last two arguments of ``OmDetHead.look``."""
    sizes = sent([sample.img_shape for sample in samples], device)
    if proposals is None:
        return sizes, None
    boxes, queries = (
        torch.stack([own[key] for own in proposals]) for key in ('bboxes', 'features')
    )
    return sizes, (boxes, queries)
