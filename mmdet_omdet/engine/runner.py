"""mmengine's Runner, quiet, with safe loading, atomic saving, and DDP on a CPU too."""

import logging
import os
import time
import uuid
import warnings
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import get_world_size, master_only
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.registry import RUNNERS  # the root, where mmdet's train script looks
from mmengine.runner import Runner
from mmengine.runner.checkpoint import _load_checkpoint_to_model, weights_to_cpu
from torch import nn
from torch.torch_version import TorchVersion
from torch.utils.data import DataLoader

from mmdet_omdet.datasets.mixture import OmDetMixture
from mmdet_omdet.datasets.opened import sharing_parsed_data
from mmdet_omdet.datasets.parcel import collate_parcel
from mmdet_omdet.datasets.stock import parts_of
from mmdet_omdet.engine.config_text import QuickTextConfig
from mmdet_omdet.engine.hook import adopt_training_labels
from mmdet_omdet.engine.work_dir import MODEL_FILE, PROGRESS_FILE, PROMPT_FILE, protect_earlier_run
from mmdet_omdet.errors import UserError
from mmdet_omdet.models.interface import Detector, detector_of
from mmdet_omdet.models.prompt_file import save_prompt
from mmdet_omdet.models.tuning import restrict
from mmdet_omdet.storage.atomic import atomic_path
from mmdet_omdet.storage.download import fetch
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.storage.plain_config import to_plain
from mmdet_omdet.zoo.hf_weights import to_saved_names


@RUNNERS.register_module()
class OmDetRunner(Runner):
    """Reads two more keys of a config: ``tune``, and ``total_batch_size``, which is reached by
    accumulating gradients if the processes together take fewer images at a time.

    Attributes:
        started: When the user's wait began, by ``time.monotonic``.
    """

    model: Any
    optim_wrapper: Any
    _train_dataloader: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.started = time.monotonic()
        self.frozen_parts: list[nn.Module] = []
        super().__init__(*args, **kwargs)

    @classmethod
    def from_cfg(cls, cfg: Config | dict) -> 'OmDetRunner':
        """Build a runner from a config."""
        filename = getattr(cfg, 'filename', None)
        return super().from_cfg(QuickTextConfig(dict(cfg), filename=filename))

    @property
    def detector(self) -> Detector:
        """The model, as the commands see it."""
        return detector_of(self.model)

    def setup_env(self, env_cfg: dict) -> None:
        """As in mmengine, without its warnings about choices that it makes itself."""
        with warnings.catch_warnings():
            warnings.simplefilter('ignore')
            super().setup_env(env_cfg)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        """The full log goes to the work dir, and only errors to the terminal."""
        logger = super().build_logger(*args, **kwargs)
        for handler in logger.handlers:
            if not isinstance(handler, logging.FileHandler):
                handler.setLevel(logging.ERROR)
        return logger

    def build_visualizer(self, visualizer: dict | None = None) -> Any:
        """Under a new name, or a process's second run would log into the first one's folder."""
        default = dict(type='Visualizer', vis_backends=[])
        return super().build_visualizer(dict(visualizer or default, name=uuid.uuid4().hex))

    @staticmethod
    def build_dataloader(dataloader: DataLoader | dict, *args: Any, **kwargs: Any) -> DataLoader:
        """With no more workers than cores, which stay alive and send each batch in one piece."""
        if isinstance(dataloader, dict):
            workers = min(dataloader.get('num_workers', 0), os.cpu_count() or 1)
            dataloader = dict(dataloader, num_workers=workers, persistent_workers=workers > 0)
            if workers:
                quick = dict(collate_fn=collate_parcel, pin_memory=torch.cuda.is_available())
                dataloader = quick | dataloader
        return Runner.build_dataloader(dataloader, *args, **kwargs)

    @master_only
    def dump_config(self) -> None:
        """Beside the log: in the work dir itself, it could replace the user's own file."""
        self.cfg.dump(Path(self.log_dir, 'config.py'))

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        """Only place the model. DDP comes in ``train``, once it is known what is frozen."""
        if not torch.cuda.is_available():
            return revert_sync_batchnorm(model)
        return model.cuda() if self.distributed else revert_sync_batchnorm(model.cuda())

    def train(self) -> nn.Module:
        """Prepare the weights, labels and tuning mode, then train."""
        # mmdet's own script comes here without having claimed the folder.
        protect_earlier_run(Path(self.work_dir), self._resume, self.cfg.get('overwrite', False))
        with sharing_parsed_data():
            self._keep_held_out_images_apart()
            loader = self.train_dataloader
        super()._init_model_weights()
        progress = Path(self.work_dir, PROGRESS_FILE)
        resuming = self._resume and progress.exists()
        start = str(progress) if resuming else self._load_from
        checkpoint = self.load_checkpoint(start) if start else {}
        if not resuming and self.rank == 0:
            progress.unlink(missing_ok=True)  # --resume must not continue the run that is replaced.
        adopt_training_labels(self)
        self.frozen_parts = restrict(self.detector, self.cfg.get('tune', 'full'))
        if total := self.cfg.get('total_batch_size'):
            at_once = loader.batch_sampler.batch_size * get_world_size()
            self.optim_wrapper['accumulative_counts'] = max(round(total / at_once), 1)
        if TorchVersion(torch.__version__) < '2.5':
            # Old torch fuses neither CPU nor channels-last steps, and its oneDNN kernels can loop
            # forever in the backward pass of a convolution.
            self.optim_wrapper.get('optimizer', {}).pop('fused', None)
            torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
        if self.distributed:
            # The successor of broadcast_buffers does not exist on older torch.
            warnings.filterwarnings('ignore', '`broadcast_buffers` is deprecated')
            self.model = MMDistributedDataParallel(
                self.model,
                device_ids=[torch.cuda.current_device()] if torch.cuda.is_available() else None,
                broadcast_buffers=False,
                find_unused_parameters=self.cfg.get('find_unused_parameters', False),
            )
        self._resumed = checkpoint if resuming else {}
        del checkpoint
        return super().train()

    def _keep_held_out_images_apart(self) -> None:
        """Data sets may share images, as COCO and LVIS do, and divide them differently."""
        loader = self._train_dataloader
        validation = self.val_loop and self.val_dataloader.dataset
        if not isinstance(validation, OmDetMixture) or loader['dataset']['type'] != 'OmDetMixture':
            return
        held_out = validation.held_out_images()
        self._train_dataloader = dict(loader, dataset=dict(loader['dataset'], held_out=held_out))

    def _init_model_weights(self) -> None:
        """Already done when ``Runner.train`` asks for it."""

    def load_or_resume(self) -> None:
        """Restore the optimiser and the loop; the weights are in place by now."""
        checkpoint, self._resumed = getattr(self, '_resumed', {}), {}
        if not checkpoint:
            return
        state = checkpoint['progress']
        if state['job'] != self._job():
            raise UserError(
                f'The run in {self.work_dir} had other data or another --tune. Repeat its '
                'command with --resume, or start a new run from it with --from.'
            )
        self.train_loop.load_state_dict(state['loop'])
        rates = [group['lr'] for group in self.optim_wrapper.param_groups]
        self.optim_wrapper.load_state_dict(state['optimizer'])
        if not self.param_schedulers:  # A diverged run is resumed with a lower rate.
            for group, rate in zip(self.optim_wrapper.param_groups, rates, strict=True):
                group['initial_lr'] = rate
        for scheduler, saved in zip(self.param_schedulers or (), state['schedulers'], strict=False):
            scheduler.load_state_dict(saved)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Load the weights of a path or URL, on every torch without running code from it."""
        checkpoint = load_checkpoint(fetch(filename))
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        return _load_checkpoint_to_model(self.detector.model, checkpoint, logger=self.logger)

    @master_only
    def save_progress(self) -> None:
        """Write everything that ``--resume`` needs."""
        state = dict(
            job=self._job(),
            loop=self.train_loop.state_dict(),
            optimizer=self.optim_wrapper.state_dict(),
            schedulers=[to_plain(s.state_dict()) for s in self.param_schedulers or ()],
        )
        self._save(PROGRESS_FILE, progress=state)

    @master_only
    def save_model(self) -> None:
        """Write the trained model, and after prompt tuning the prompt alone."""
        self._save(MODEL_FILE)
        prompt = Path(self.work_dir, PROMPT_FILE)
        if self.cfg.get('tune') == 'prompt':
            save_prompt(self.detector, prompt)
        else:
            prompt.unlink(missing_ok=True)

    def _save(self, name: str, **extra: Any) -> None:
        weights = weights_to_cpu(self.detector.model.state_dict())
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise UserError(
                f'The weights stopped being finite at step {self.iter}. Lower the learning rate '
                '(--cfg-options optim_wrapper.optimizer.lr=...).'
            )
        metainfo = self.train_dataloader.dataset.metainfo
        classes = (metainfo[0] if isinstance(metainfo, list) else metainfo)['classes']
        meta = dict(iter=self.iter, epoch=self.epoch, dataset_meta=dict(classes=tuple(classes)))
        checkpoint = dict(meta=meta, state_dict=weights, **extra)
        self.call_hook('before_save_checkpoint', checkpoint=checkpoint)
        if name == MODEL_FILE:
            to_saved_names(self.detector.model, checkpoint['state_dict'])
        with atomic_path(Path(self.work_dir, name)) as partial, partial.open('wb') as file:
            torch.save(checkpoint, file)

    def _job(self) -> list:
        """What may not change when a run is resumed."""
        parts = parts_of(self.train_dataloader.dataset)
        data = [[len(part), list(part.metainfo['classes'])] for part in parts]
        return [self.cfg.get('tune', 'full'), data]
