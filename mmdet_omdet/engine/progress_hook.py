"""A progress bar for validation and testing."""

from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.runner import Runner

from mmdet_omdet.progress import progress


@HOOKS.register_module()
class ProgressHook(Hook):
    """Counts the batches of held-out images."""

    def _before_epoch(self, runner: Runner, mode: str = 'train') -> None:
        if mode != 'train':
            total = len(getattr(runner, f'{mode}_dataloader'))
            self._bar = progress(None, 'Testing', total=total, disable=not is_main_process())

    def _after_iter(self, runner: Runner, batch_idx: int, mode: str = 'train', **_: Any) -> None:
        if mode != 'train':
            self._bar.update()

    def _after_epoch(self, runner: Runner, mode: str = 'train') -> None:
        if mode != 'train':
            self._bar.close()
