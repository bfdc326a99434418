"""Fit a large frozen backbone into a run's time: each image once, and new views if they fit."""

import math
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import Hook

from mmdet_omdet.datasets.mixture import MixtureSampler
from mmdet_omdet.datasets.stock import parts_of
from mmdet_omdet.datasets.transforms import IfTimeAllows
from mmdet_omdet.models.interface import detector_of
from mmdet_omdet.models.map_memo import SpillingMemo
from mmdet_omdet.progress import note

# After this share of a timed run, images that have not been seen yet stay unused.
NEW_IMAGES_UNTIL = 0.6
# A run without a time limit counts as having time for a pass in every so many epochs.
EPOCHS_PER_PASS = 10


@HOOKS.register_module()
class FrozenPassHook(Hook):
    """For a backbone with a ``memo``. A GPU needs none, and always has time for new views."""

    def before_train(self, runner: Any) -> None:
        """Start remembering."""
        self._backbone = detector_of(runner.model).model.backbone
        self._sampler = runner.train_dataloader.batch_sampler.sampler
        self._views = [
            step
            for part in parts_of(runner.train_dataloader.dataset)
            for step in part.pipeline.transforms
            if isinstance(step, IfTimeAllows)
        ]
        if next(self._backbone.parameters()).is_cpu:
            self._backbone.memo = SpillingMemo(self._backbone)
        else:
            self._allow(math.inf)

    def before_train_epoch(self, runner: Any) -> None:
        """Allow the views that the run has time for, judging by the passes so far."""
        memo, loop = self._backbone.memo, runner.train_loop
        if memo is None:
            return
        images = len(self._sampler)
        if minutes := getattr(loop, 'minutes', None):
            self._allow(60 * minutes / (images * memo.seconds_per_image))
        else:
            self._allow(loop.max_iters / len(runner.train_dataloader) / EPOCHS_PER_PASS)

    def before_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        """Leave the end of a timed run to the images that cost little."""
        loop, sampler = runner.train_loop, self._sampler
        is_late = getattr(loop, 'minutes', None) and loop.done > NEW_IMAGES_UNTIL
        if is_late and self._backbone.memo and isinstance(sampler, MixtureSampler):
            sampler.only_seen = True

    def after_train(self, runner: Any) -> None:
        """Free the memory, and say if more time would have shown more images."""
        if self._backbone.memo is not None:
            self._backbone.memo.close()
            self._backbone.memo = None
        sampler = self._sampler
        if getattr(sampler, 'only_seen', False) and is_main_process():
            seen, count = len(sampler.seen) * sampler.world_size, len(sampler.dataset)
            if seen < count:
                note(f'There was time for {seen:,} of the {count:,} training images.')

    def _allow(self, passes: float) -> None:
        for view in self._views:
            view.is_on = passes >= view.passes
