"""The training loop that runs for a number of epochs, steps or minutes, and can be resumed."""

import itertools
import math
import time
from typing import Any

import torch
from mmdet.registry import LOOPS
from mmengine.dist import broadcast_object_list, get_world_size, is_main_process
from mmengine.runner import EpochBasedTrainLoop
from torch.utils.data import DataLoader

from mmdet_omdet.engine.schedule import Schedule
from mmdet_omdet.errors import UserError
from mmdet_omdet.progress import progress

ENDLESS = 10**6
TEST_COST = 0.4  # of testing an image, relative to training on one
WRAP_UP_SECONDS = 3
STATE = ('_epoch', '_iter', 'done', 'batches_done', 'first_metrics')


@LOOPS.register_module()
class ScheduleLoop(EpochBasedTrainLoop):
    """Trains, saves, and validates at the end. It belongs to ``OmDetRunner``.

    Args:
        max_epochs, max_iters, minutes: The length of the run; the last one given decides.
            ``minutes`` includes starting up and the final validation.
        schedule: Arguments of ``Schedule``, which applies unless the config has a param_scheduler.
        val_interval: Also validate every so many epochs. A run of steps or minutes does so only
            for a hook that watches the figures.
        val_steps: Also validate every so many steps.
        val_begin, dynamic_intervals: As in mmengine's loops.
        save_minutes: How much training a killed run may lose.
        most_epochs: End a run of ``minutes`` sooner, if it comes to so many epochs.
        validate_first: Also measure the model before it is trained.

    Attributes:
        done: The fraction of the run that is over.
    """

    _max_epochs: int

    def __init__(
        self,
        runner: Any,
        dataloader: DataLoader | dict,
        max_epochs: int = 1,
        max_iters: int | None = None,
        minutes: float | None = None,
        schedule: dict | None = None,
        val_interval: int = ENDLESS,
        save_minutes: float = 5,
        validate_first: bool = False,
        val_steps: int | None = None,
        val_begin: int = 1,
        dynamic_intervals: list[tuple[int, int]] | None = None,
        most_epochs: float = math.inf,
    ) -> None:
        endless = max_iters is not None or minutes is not None
        if endless and not any(map(_watches_figures, runner.hooks)):
            val_interval, dynamic_intervals = ENDLESS, None
        epochs = ENDLESS if endless else max_epochs
        super().__init__(runner, dataloader, epochs, val_begin, val_interval, dynamic_intervals)
        if len(self.dataloader) == 0:
            raise UserError('There are fewer images than one batch needs; lower the batch size.')
        if max_iters is not None and minutes is None:
            self._max_iters = max_iters
        self.minutes, self.most_epochs = minutes, most_epochs
        self.schedule = Schedule(**(schedule or {}))
        self.val_steps = val_steps
        self.save_minutes = save_minutes
        self.validate_first = validate_first
        self.done = 0.0
        self.batches_done = 0
        self.first_metrics: dict[str, Any] = {}
        self.metrics: dict[str, Any] = {}
        self._validated_at: int | None = None

    def state_dict(self) -> dict[str, Any]:
        """Where the run stands."""
        return {name: getattr(self, name) for name in STATE} | dict(batches=len(self.dataloader))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from there, also if the run has been given another length or batch size."""
        for name in STATE:
            setattr(self, name, state[name])
        batches = len(self.dataloader)
        if state.get('batches', batches) != batches:
            self.batches_done = self.batches_done * batches // state['batches']
            if self._max_epochs != ENDLESS:
                self._iter = self._epoch * batches + self.batches_done
        if self.minutes is None:
            self.done = self._iter / self._max_iters

    def save_soon(self) -> None:
        """Save the progress at the next point from which the run can be resumed."""
        self._saved = -math.inf

    def run(self) -> Any:
        """Train to the end."""
        runner = self.runner
        runner.call_hook('before_train')
        if self.validate_first and self._iter == 0:
            self.first_metrics = runner.val_loop.run()
        self._began = self._saved = time.monotonic()
        self._began_at = self.done, self._iter
        self._bar = progress(
            None,
            'Training',
            total=1.0,
            initial=min(self.done, 1.0),
            disable=not is_main_process(),
            bar_format='{l_bar}{bar}| {elapsed}<{remaining}{postfix}',
        )
        with self._bar:
            while self.done < 1 and not self.stop_training:
                self.run_epoch()
                self._decide_current_val_interval()
                if self.done < 1:
                    self._save_if_due()
                    if self._epoch >= self.val_begin and self._epoch % self.val_interval == 0:
                        self._validate()
        # Saved first, so that a fault in validation loses nothing.
        self._save()
        runner.save_model()
        self._validate()
        runner.call_hook('after_train')
        return runner.model

    def run_epoch(self) -> None:
        """Train on what is left of the current epoch. The end of the run also ends its epoch."""
        self.runner.call_hook('before_train_epoch')
        self._to_training_mode()
        for batch in self._remaining_batches():
            self.run_iter(self.batches_done, batch)
            if self.done >= 1 or self.stop_training:
                break
            if self.val_steps and self._iter >= self.val_begin and self._iter % self.val_steps == 0:
                self._validate()
                self._to_training_mode()
            if self.batches_done != len(self.dataloader):
                self._save_if_due()
        try:
            self.runner.call_hook('after_train_epoch')
        finally:  # A hook may fill the disk, and the state that is rescued must be whole.
            self._epoch += 1
            self.batches_done = 0

    def run_iter(self, idx: int, data_batch: dict) -> None:
        """One step, at the learning rate that is due."""
        runner = self.runner
        if not runner.param_schedulers:
            factor = self.schedule.factor(self.done)
            for group in runner.optim_wrapper.param_groups:
                group['lr'] = group.setdefault('initial_lr', group['lr']) * factor
        runner.call_hook('before_train_iter', batch_idx=idx, data_batch=data_batch)
        outputs = runner.detector.learn(data_batch, runner.optim_wrapper)
        self._advance()
        try:
            step = dict(batch_idx=idx, data_batch=data_batch, outputs=outputs)
            runner.call_hook('after_train_iter', **step)
        finally:
            self._iter += 1
            self.batches_done += 1
        self._bar.set_postfix_str(f'step {self._iter}, loss {outputs["loss"].item():.2f}', False)

    def _to_training_mode(self) -> None:
        self.runner.model.train()
        for part in self.runner.frozen_parts:
            part.eval()

    def _validate(self) -> None:
        if self.runner.val_loop and self._validated_at != self._iter:
            self.metrics, self._validated_at = self.runner.val_loop.run(), self._iter
            if self._saved == -math.inf:  # There is a new best score to remember.
                self._save()

    def _save_if_due(self) -> None:
        is_due = time.monotonic() - self._saved >= 60 * self.save_minutes
        if is_due and self.runner.optim_wrapper.should_update():
            self._save()

    def _save(self) -> None:
        self.runner.save_progress()
        self._saved = time.monotonic()

    def _remaining_batches(self) -> DataLoader:
        loader, runner = self.dataloader, self.runner
        # mmengine gives a worker the same seed whenever it starts, which would repeat its tasks.
        loader.worker_init_fn = None
        seed = hash((runner.seed, runner.rank, self._iter))
        loader.generator = torch.Generator().manual_seed(seed)
        if self.batches_done == 0:
            return loader
        return DataLoader(
            loader.dataset,
            batch_sampler=itertools.islice(loader.batch_sampler, self.batches_done, None),
            num_workers=loader.num_workers,
            collate_fn=loader.collate_fn,
            generator=loader.generator,
        )

    def _advance(self) -> None:
        """Count the step that has just been taken, so that hooks can tell the last one."""
        if self.minutes is None:
            self.done = (self._iter + 1) / self._max_iters
        else:
            by_epochs = (self._iter + 1) / (self.most_epochs * len(self.dataloader))
            shared = [max(self.done, self._done_by_clock(self.minutes), by_epochs)]
            broadcast_object_list(shared)  # All ranks must step alike, and stop together.
            self.done = shared[0]
        if self.done >= 1:
            self._max_iters, self._max_epochs = self._iter + 1, self._epoch + 1
        self._bar.update(min(self.done, 1.0) - self._bar.n)

    def _done_by_clock(self, minutes: float) -> float:
        runner, (first_done, first_iter) = self.runner, self._began_at
        elapsed = time.monotonic() - self._began
        batch_size = self.dataloader.batch_sampler.batch_size * get_world_size()
        per_image = elapsed / ((self._iter + 1 - first_iter) * batch_size)
        held_out = len(runner.val_dataloader.dataset) if runner.val_loop else 0
        held_out += runner.home_finder.passes if runner.home_finder else 0
        overhead = self._began - runner.started + TEST_COST * per_image * held_out + WRAP_UP_SECONDS
        # However slow the start and the validation are, training keeps half of the time.
        return first_done + elapsed / max(60 * minutes - overhead, 30 * minutes)


def _watches_figures(hook: Any) -> bool:
    """As a CheckpointHook with ``save_best`` does, and an EarlyStoppingHook."""
    return bool(getattr(hook, 'save_best', None) or getattr(hook, 'monitor', None))
