"""mmengine's Runner, quiet, with safe loading, atomic saving, and DDP on a CPU too."""

import logging
import os
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import get_world_size, master_only
from mmengine.hooks import CheckpointHook
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.registry import RUNNERS  # the root, where mmdet's train script looks
from mmengine.runner import Runner
from mmengine.runner.checkpoint import _load_checkpoint_to_model
from torch import nn
from torch.torch_version import TorchVersion
from torch.utils.data import DataLoader

from mmdet_omdet.datasets.catalog import sources_in
from mmdet_omdet.datasets.history import History
from mmdet_omdet.datasets.mixture import OmDetMixture
from mmdet_omdet.datasets.opened import sharing_parsed_data
from mmdet_omdet.datasets.parcel import collate_parcel
from mmdet_omdet.datasets.sides import choosing_for
from mmdet_omdet.engine import saving
from mmdet_omdet.engine.averaging import averaged, load_labels
from mmdet_omdet.engine.config_text import QuickTextConfig
from mmdet_omdet.engine.hook import OmDetHook, adopt_training_labels
from mmdet_omdet.engine.job import continued, job_of, refusal
from mmdet_omdet.engine.past import described, recall
from mmdet_omdet.engine.progress_hook import ProgressHook
from mmdet_omdet.engine.work_dir import (
    METRICS_FILE,
    MODEL_FILE,
    PROGRESS_FILE,
    PROMPT_FILE,
    REPLACED_FILE,
    mark_as_replaced,
    protect_earlier_run,
)
from mmdet_omdet.models.interface import Detector, detector_of
from mmdet_omdet.models.prompt_file import save_prompt
from mmdet_omdet.models.tuning import restrict
from mmdet_omdet.models.warm_start import STORED_TEXT
from mmdet_omdet.progress import noting_once
from mmdet_omdet.storage.download import fetch
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.storage.plain_config import to_plain
from mmdet_omdet.zoo.class_rows import classes_in
from mmdet_omdet.zoo.hf_weights import with_own_names


@RUNNERS.register_module()
class OmDetRunner(Runner):
    """Reads three more keys of a config. One is ``tune``. ``total_batch_size`` is reached by
    accumulating gradients if the processes together take fewer images at a time. With
    ``start_classes``, classes keep their rows of ``load_from`` by name; it lists the file's
    classes in case the file does not.

    Attributes:
        started: When the user's wait began, by ``time.monotonic``.
        history: The images that the model knows; from ``before_train`` on, with this run's.
        saved_step: The step at which this run's progress was last saved.
    """

    model: Any
    optim_wrapper: Any
    history: History
    _resume: bool
    _train_dataloader: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.started = time.monotonic()
        self.frozen_parts: list[nn.Module] = []
        self.saved_step: int | None = None
        self._start: dict[str, Any] | None = None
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
            if isinstance(handler, logging.FileHandler):
                # On a full disk, each line would print a traceback. The next save reports it.
                handler.handleError = lambda record: None  # type: ignore[method-assign]
            else:
                handler.setLevel(logging.ERROR)
        return logger

    def build_visualizer(self, visualizer: dict | None = None) -> Any:
        """Under a new name, or a process's second run would log into the first one's folder."""
        default = dict(type='Visualizer', vis_backends=[])
        return super().build_visualizer(dict(visualizer or default, name=uuid.uuid4().hex))

    def register_hooks(
        self, default_hooks: dict | None = None, custom_hooks: list | None = None
    ) -> None:
        """Always with ours, and with a CheckpointHook only if the config asks for one."""
        defaults, custom = dict(default_hooks or {}), list(custom_hooks or ())
        if isinstance(saver := defaults.setdefault('checkpoint', None), dict):
            defaults['checkpoint'] = dict(type='CheckpointHook') | dict(saver)
        for hook in (*defaults.values(), *custom):
            if isinstance(hook, dict) and hook.get('save_best'):
                higher = [*CheckpointHook._default_greater_keys, '/AP', '/R@']
                hook.setdefault('greater_keys', higher)
        super().register_hooks(defaults, custom)
        for kind in (OmDetHook, ProgressHook):
            if not any(isinstance(hook, kind) for hook in self.hooks):
                self.register_hook(kind())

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

    @noting_once()
    def train(self) -> nn.Module:
        """Prepare the data, labels and tuning mode, then train."""
        # mmdet's own script comes here without having claimed the folder.
        protect_earlier_run(Path(self.work_dir), self._resume, self.cfg.get('overwrite', False))
        self._read_start_and_data()
        super()._init_model_weights()
        # The labels decide what is trained. The weights follow where mmengine loads them.
        load_labels(self.detector, self._start['state_dict'] if self._start else {})
        adopt_training_labels(self)
        self.frozen_parts = restrict(self.detector, self.cfg.get('tune', 'full'))
        if total := self.cfg.get('total_batch_size'):
            at_once = self.train_dataloader.batch_sampler.batch_size * get_world_size()
            self.optim_wrapper['accumulative_counts'] = max(round(total / at_once), 1)
        if self.distributed:
            self._distribute()
        try:
            with self._minding_old_torch():
                return super().train()
        except Exception as error:
            if saving.is_disk_full(error) and self.iter and self.rank == 0:
                raise saving.rescue(self) from error
            raise

    def _read_start_and_data(self) -> None:
        progress = Path(self.work_dir, PROGRESS_FILE)
        self._resume = self._resume and progress.exists()
        origin = fetch(self._load_from) if self._load_from else None
        start = progress if self._resume else origin
        self._start = _read(start) if start else {}
        with sharing_parsed_data():
            stored = described(self._start)
            is_old = stored and stored.images is None
            in_use = sources_in(self._train_dataloader['dataset']) if is_old else []
            self.history = recall(stored, in_use)
            with choosing_for(self.history):
                self._keep_held_out_images_apart()
                dataset = self.train_dataloader.dataset
        self._job = job_of(dataset, self.cfg.get('tune', 'full'), origin)
        if self._resume:
            self._job = continued(self._job, self._start['progress']['job'], dataset, self.history)

    def _distribute(self) -> None:
        with warnings.catch_warnings():
            # The successor of broadcast_buffers does not exist on older torch.
            warnings.filterwarnings('ignore', '`broadcast_buffers` is deprecated')
            self.model = MMDistributedDataParallel(
                self.model,
                device_ids=[torch.cuda.current_device()] if torch.cuda.is_available() else None,
                broadcast_buffers=False,
                find_unused_parameters=self.cfg.get('find_unused_parameters', False),
            )

    @contextmanager
    def _minding_old_torch(self) -> Iterator[None]:
        """Before 2.5, torch fuses neither CPU nor channels-last steps, and its oneDNN kernels can
        loop forever in the backward pass of a convolution."""
        onednn: Any = torch.backends.mkldnn
        was_enabled = onednn.enabled
        if TorchVersion(torch.__version__) < '2.5':
            self.optim_wrapper.get('optimizer', {}).pop('fused', None)
            onednn.enabled = False
        try:
            yield
        finally:
            onednn.enabled = was_enabled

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
        """Load the weights, and for a resumed run the optimiser and the loop."""
        start, self._start = self._start, {}
        if start is None:  # Not in training.
            if self._load_from:
                self.load_checkpoint(self._load_from)
            return
        if start:
            model = self.detector.model
            if not self._resume:
                self._keep_shared_classes(start)
            weights = with_own_names(model, start['state_dict'])
            if self._resume and _shapes(weights) != _shapes(model.state_dict()):
                raise refusal("another model: the config's options change its layers")
            self._load(start)
            adopt_training_labels(self)
        if start and self._resume:
            self._restore(start['progress'])
        elif self.rank == 0 and self.cfg.get('overwrite'):
            mark_as_replaced(Path(self.work_dir))

    def _keep_shared_classes(self, start: dict[str, Any]) -> None:
        if 'start_classes' in self.cfg and (theirs := classes_in(start) or self.cfg.start_classes):
            detector = detector_of(self.model, self.train_dataloader.dataset.metainfo['classes'])
            start['state_dict'] = detector.inherited(start['state_dict'], theirs, self.cfg.model)

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Load the weights of a path or URL, on every torch without running code from it."""
        return self._load(_read(fetch(filename)))

    def _load(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        return _load_checkpoint_to_model(self.detector.model, checkpoint, logger=self.logger)

    def _restore(self, state: dict[str, Any]) -> None:
        self.train_loop.load_state_dict(state['loop'])
        self.saved_step = self.iter
        rates = [group['lr'] for group in self.optim_wrapper.param_groups]
        try:
            self.optim_wrapper.load_state_dict(state['optimizer'])
        except (ValueError, KeyError) as error:
            raise refusal('another optimiser, or other frozen layers') from error
        if not self.param_schedulers:  # A diverged run is resumed with a lower rate.
            for group, rate in zip(self.optim_wrapper.param_groups, rates, strict=True):
                group['initial_lr'] = rate
        for scheduler, saved in zip(self.param_schedulers or (), state['schedulers'], strict=False):
            scheduler.load_state_dict(saved)
        saving.restore_hook_facts(self, state.get('hooks', {}))

    def progress(self) -> dict[str, Any]:
        """A checkpoint with everything that ``--resume`` needs."""
        state = dict(
            job=self._job,
            loop=self.train_loop.state_dict(),
            optimizer=self.optim_wrapper.state_dict(),
            schedulers=self._scheduler_states(),
            hooks=to_plain(saving.hook_facts(self)),
        )
        return saving.snapshot(self, progress=state)

    @master_only
    def save_progress(self) -> None:
        """Replace last.pth."""
        saving.write(self.progress(), Path(self.work_dir, PROGRESS_FILE))
        self.saved_step = self.iter
        Path(self.work_dir, REPLACED_FILE).unlink(missing_ok=True)

    @master_only
    def save_model(self) -> None:
        """Replace model.pth, and what belonged to the earlier one: its figures and its prompt."""
        checkpoint = saving.snapshot(self)
        checkpoint.pop('ema_state_dict', None)  # By now these are the weights before averaging.
        saving.write(checkpoint, Path(self.work_dir, MODEL_FILE))
        Path(self.work_dir, METRICS_FILE).unlink(missing_ok=True)
        prompt = Path(self.work_dir, PROMPT_FILE)
        if self.cfg.get('tune') == 'prompt':
            with averaged(self):
                save_prompt(self.detector, prompt, self.history.stored())
        else:
            prompt.unlink(missing_ok=True)

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: dict | None = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict | None = None,
        **options: Any,
    ) -> None:
        """For a CheckpointHook: mmengine's layout, but atomic and without Python objects."""
        self.train_loop.save_soon()
        if '://' in str(out_dir):
            given = (file_client_args, save_optimizer, save_param_scheduler, meta)
            return super().save_checkpoint(out_dir, filename, *given, **options)
        facts = to_plain(saving.hook_facts(self))
        extra: dict = dict(message_hub=dict(log_scalars={}, runtime_info=facts, resumed_keys={}))
        if save_optimizer:
            extra['optimizer'] = self.optim_wrapper.state_dict()
        if save_param_scheduler and self.param_schedulers:
            extra['param_schedulers'] = self._scheduler_states()
        saving.write(saving.snapshot(self, meta, **extra), Path(out_dir, filename))

    def _scheduler_states(self) -> list[dict]:
        return [to_plain(scheduler.state_dict()) for scheduler in self.param_schedulers or ()]


def _read(path: Path) -> dict[str, Any]:
    content = load_checkpoint(path)
    return content if 'state_dict' in content else dict(state_dict=content)


def _shapes(weights: Mapping[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in weights.items() if not name.endswith(STORED_TEXT)}
