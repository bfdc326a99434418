"""Teach a model that was trained on several data sets what the images of each look like."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from mmdet.registry import TRANSFORMS
from mmengine.dataset import Compose, pseudo_collate
from torch import Tensor, nn

from mmdet_omdet.datasets.stock import attach_names, parts_of
from mmdet_omdet.datasets.transforms import LOADING_STEPS
from mmdet_omdet.engine.averaging import averaged, text_encoders
from mmdet_omdet.formats import load_image
from mmdet_omdet.models.homes import FEWEST_IMAGES, Homes, look_alike, looks_of
from mmdet_omdet.models.interface import detector_of
from mmdet_omdet.ops.host_values import sent
from mmdet_omdet.ops.precision import computing_in, fast_dtype
from mmdet_omdet.progress import progress
from mmdet_omdet.zoo.checkpoint import test_pipeline_of

# Of each data set. Many sets share the second number, down to the third.
IMAGES, IMAGES_IN_ALL, IMAGES_OF_MANY = 128, 2048, 64
GLANCE = 4  # Every fourth is looked at first.


class HomeFinder:
    """The ``Homes`` of a run's model. They fit only the weights of the step they were found at.

    Attributes:
        images: How many images it runs the backbone on; none if there is nothing to find.
    """

    def __init__(self, runner: Any) -> None:
        self._runner, self._detector = runner, detector_of(runner.model)
        dataset = runner.train_dataloader.dataset
        self._sets = list(zip(parts_of(dataset), attach_names(dataset), strict=True))
        self._each = int(np.clip(IMAGES_IN_ALL // len(self._sets), IMAGES_OF_MANY, IMAGES))
        self.images = sum(min(len(part), self._each) for part, _ in self._sets) * self._is_needed()
        self.forget()

    @property
    def passes(self) -> int:
        """Those of the images that cost time, which the maps in a memo do not."""
        return 0 if getattr(self._detector.model.backbone, 'memo', None) else self.images

    def forget(self) -> None:
        """For when the weights change."""
        self._keep(None)
        self._is_current = False

    def update(self) -> bool:
        """Give the model the homes for its weights as they are; False if it can have none."""
        if self.images and not self._is_current:
            with averaged(self._runner), _evaluating(self._detector.model):
                looks = self._looks()
            self._keep(Homes.fit(looks, self._members()))
            self._is_current = True
        return self.images > 0

    def _is_needed(self) -> bool:
        vocabularies = {frozenset(own.values()) for _, own in self._sets if own}
        return (
            not self._detector.model.roi_head.anywhere
            and len(vocabularies) > 1
            and sum(len(part) >= FEWEST_IMAGES for part, _ in self._sets) > 1
            and bool(test_pipeline_of(self._runner.cfg))
        )

    def _keep(self, homes: Homes | None) -> None:
        for encoder in text_encoders(self._runner):
            encoder.homes = homes and homes.to(encoder.table.device)

    def _members(self) -> Tensor:
        encoder = self._detector.text_encoder
        members = torch.zeros(len(self._sets), len(encoder.rows), dtype=torch.bool)
        for row, (_, vocabulary) in zip(members, self._sets, strict=True):
            row[[encoder.rows[phrase] for phrase in encoder.resolved(vocabulary).values()]] = True
            row |= not vocabulary  # A caption may name anything.
        return members

    def _looks(self) -> list[Tensor]:
        """Of evenly spaced training images, prepared as test images are; none if all are alike."""
        steps = test_pipeline_of(self._runner.cfg)
        pipeline = Compose([TRANSFORMS.build(s) for s in steps if s['type'] not in LOADING_STEPS])
        chosen = [
            [own[round(i)] for i in np.linspace(0, len(own) - 1, min(len(own), self._each))]
            for own in self._usable()
        ]

        @cache
        def look(number: int, index: int) -> Tensor:
            bar.update()
            return self._look(pipeline, self._sets[number][0].get_data_info(index))

        def every(step: int) -> list[Tensor]:
            return [torch.cat([look(n, i) for i in own[::step]]) for n, own in enumerate(chosen)]

        with progress(None, 'Comparing the data sets', total=self.images) as bar:
            return [] if look_alike(every(GLANCE)) else every(1)

    def _usable(self) -> Iterator[Sequence[int]]:
        """Each set's images; if time ran out for new ones, those that were seen."""
        sampler, first = self._runner.train_dataloader.batch_sampler.sampler, 0
        for part, _ in self._sets:
            usable: Sequence[int] = range(len(part))
            if getattr(sampler, 'only_seen', False):
                usable = [index for index in usable if first + index in sampler.seen] or [0]
            yield usable
            first += len(part)

    @torch.no_grad()
    def _look(self, pipeline: Compose, info: dict) -> Tensor:
        model, pixels = self._detector.model, load_image(info.get('record') or info['img_path'])
        packed = pipeline(dict(img=pixels, img_shape=pixels.shape[:2], ori_shape=pixels.shape[:2]))
        batch = model.data_preprocessor(pseudo_collate([packed]), False)
        device = batch['inputs'].device
        with computing_in(device, fast_dtype(device)):
            maps = model.extract_feat(batch['inputs'])
        sizes = sent([batch['data_samples'][0].img_shape], device)
        return looks_of(maps, model.roi_head.strides, sizes)


@contextmanager
def _evaluating(model: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in model.modules()}
    model.eval()
    try:
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode
