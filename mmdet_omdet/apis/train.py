"""Train a model."""

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import broadcast_object_list, get_world_size, is_main_process

from mmdet_omdet.apis.configs import (
    keep_size,
    load_config,
    misspelt_keys,
    mixtures,
    require_mixture,
    source_entries,
    use_sources,
)
from mmdet_omdet.apis.sizes import set_size
from mmdet_omdet.apis.test import report_of, use_our_runner, write_report
from mmdet_omdet.datasets.catalog import resolve_sources
from mmdet_omdet.datasets.data_use import DataUse
from mmdet_omdet.datasets.opened import opened, sharing_parsed_data
from mmdet_omdet.datasets.selection import read_source
from mmdet_omdet.engine.processes import join_processes
from mmdet_omdet.engine.runner import OmDetRunner
from mmdet_omdet.engine.work_dir import (
    METRICS_FILE,
    PROGRESS_FILE,
    claimed,
    default_work_dir,
    model_file,
)
from mmdet_omdet.errors import UserError
from mmdet_omdet.evaluation.metric import with_mean
from mmdet_omdet.finetuning.fitting import follow_data, use_mixtures
from mmdet_omdet.progress import note
from mmdet_omdet.storage.download import fetch
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.checkpoint import Checkpoint

PROMPT_LEARNING_RATE = 0.05


@dataclass
class TrainOptions:
    """The options of ``omdet train``, under the same names; ``start`` is ``--from``."""

    data: Sequence[str | Path] = ()
    weights: Sequence[float] = ()
    images: Sequence[str | Path] = ()
    phrases: Mapping[str, str] | None = None
    data_root: str | None = None
    work_dir: str | Path | None = None
    minutes: float | None = None
    steps: int | None = None
    size: int | None = None
    batch_size: int | None = None
    start: str | Path | None = None
    tune: str | None = None
    replay: bool = False
    shots: int | None = None
    seed: int | None = None
    resume: bool = False
    overwrite: bool = False
    launcher: str = 'none'
    cfg_options: Mapping[str, Any] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)


@dataclass
class Run:
    """Where a finished run lies, and the content of its metrics.json."""

    work_dir: Path
    metrics: dict[str, dict]


@sharing_parsed_data()
def train(config: str | Path | Config, **options: Any) -> Run:
    """Train a config, or one given by path or shipped name, with the fields of ``TrainOptions``."""
    given = TrainOptions(**options)
    cfg = copy.deepcopy(config) if isinstance(config, Config) else load_config(config)
    join_processes(cfg, given.launcher)
    configure(cfg, given)
    sources = [_sources(dataset) for dataset in mixtures(cfg)]  # missing data stops us here

    named = given.work_dir or cfg.get('work_dir')
    name = Path(cfg.filename or 'run').stem
    shared = [Path(named) if named else default_work_dir(name, cfg.resume)]
    broadcast_object_list(shared)
    work_dir = shared[0].expanduser()
    if given.data and not named:
        for source in (DataUse(**entry) for entry in sources[0]):
            opened(source).keep_clear_of(work_dir, read_source(source), '--work-dir')
    if not cfg.get('separately'):
        return Run(work_dir, _train_one(cfg, work_dir, given.overwrite, given.started))

    report: dict[str, dict] = {}
    for training, held_out in zip(sources[0], sources[1], strict=True):
        one = copy.deepcopy(cfg)
        use_sources(one, train=[training], val=[held_out])
        one.val_evaluator.mean = False
        report |= _train_one(one, work_dir / training['name'], given.overwrite, time.monotonic())
    report = with_mean(report)
    write_report(report, work_dir / METRICS_FILE)
    return Run(work_dir, report)


def configure(cfg: Config, given: TrainOptions) -> None:
    """Apply the options to the config. ``cfg_options`` have the last word."""
    use_our_runner(cfg)
    _set_length(cfg, given)
    start = given.start or given.cfg_options.get('load_from') or cfg.get('load_from')
    base = None
    if start:
        cfg.load_from = model_file(start)
        base = _described(fetch(cfg.load_from))
    if base and base.model['type'] == cfg.model.type == 'OmDet':
        cfg.model = base.model
        keep_size(cfg, base.pipeline)
    cfg.tune = given.tune or cfg.get('tune', 'full')
    if cfg.tune == 'prompt':
        cfg.optim_wrapper.optimizer.update(lr=PROMPT_LEARNING_RATE, weight_decay=0.0)
    if not start and (cfg.tune == 'prompt' or cfg.get('needs_start')):
        raise UserError('This run tunes a trained model. Name it with --from MODEL.pth.')
    _set_data(cfg, given, base)
    if given.batch_size:
        cfg.total_batch_size = None
        cfg.train_dataloader.batch_size = max(given.batch_size // get_world_size(), 1)
    if given.seed is not None:
        cfg.merge_from_dict({'randomness.seed': given.seed})
    cfg.resume = given.resume or cfg.get('resume', False)
    cfg.merge_from_dict(dict(given.cfg_options))


def _set_length(cfg: Config, given: TrainOptions) -> None:
    if not cfg.get('train_cfg'):
        name = cfg.filename or 'This config'
        raise UserError(f'{name} only tests. Use it with "omdet test MODEL --config ...".')
    if cfg.train_cfg.get('type') != 'ScheduleLoop':
        kept = {key: cfg.train_cfg.get(key) for key in ('max_epochs', 'max_iters', 'val_interval')}
        cfg.train_cfg = dict(type='ScheduleLoop') | {k: v for k, v in kept.items() if v}
    if {'train_cfg.max_epochs', 'train_cfg.max_iters'} & given.cfg_options.keys():
        cfg.train_cfg.update(minutes=None, max_iters=None)
    if given.minutes or given.steps:
        # A scheduler counts in the config's own epochs or steps; ours stretches to any length.
        cfg.param_scheduler = None
        cfg.train_cfg.update(minutes=given.minutes, max_iters=given.steps)


def _set_data(cfg: Config, given: TrainOptions, base: Checkpoint | None) -> None:
    entries = source_entries(given.data, given.weights, given.images, given.phrases)
    if entries or given.shots or given.size or given.data_root or given.phrases:
        use_mixtures(cfg)
        require_mixture(cfg.train_dataloader.dataset)
    if given.shots:
        cfg.train_dataloader.dataset.shots = given.shots
    if given.replay:
        if not (entries and base and base.data.get('train')):
            raise UserError('--replay needs new --data, and --from a model that knows its data.')
        use_sources(cfg, train=base.data['train'] + entries, val=base.data['val'] + entries)
        cfg.train_cfg.validate_first = True
    elif entries:
        use_sources(cfg, train=entries, val=entries)
    if entries:
        use_sources(cfg, test=entries)
    for dataset in mixtures(cfg):
        if given.phrases and not entries:
            dataset.phrases = dict(given.phrases)
        if given.seed is not None:
            dataset.seed = given.seed
        if given.data_root:
            dataset.data_root = given.data_root
        if given.size:
            set_size(dataset.pipeline, given.size)
    if entries:
        follow_data(cfg)


def _sources(dataset: Any) -> list[dict[str, Any]]:
    options = {k: v for k, v in dataset.items() if k not in ('type', 'pipeline', 'test_mode')}
    return [asdict(source) for source in resolve_sources(**options)]


def _described(path: Path) -> Checkpoint | None:
    """What a checkpoint says of itself. Its weights are left for the runner to read."""
    return Checkpoint.parse(load_checkpoint(path, mmap=True), path)


def _train_one(cfg: Config, work_dir: Path, overwrite: bool, started: float) -> dict[str, dict]:
    cfg.work_dir, cfg.overwrite = str(work_dir), overwrite
    if cfg.resume and (work_dir / PROGRESS_FILE).exists():
        stored = _described(work_dir / PROGRESS_FILE)
        if stored is None:
            raise UserError(f"{work_dir} holds another program's run. Give another --work-dir.")
        cfg.model = stored.model
        keep_size(cfg, stored.pipeline)
        del stored
    elif cfg.resume and is_main_process():
        note(f'{work_dir} has no checkpoint yet; starting from the beginning.')
    with claimed(work_dir, cfg.resume, overwrite), misspelt_keys():
        runner = OmDetRunner.from_cfg(cfg)
        runner.started = started
        runner.train()
        loop = runner.train_loop
        report = report_of(loop.metrics)
        for name, figures in report_of(loop.first_metrics).items():
            report[name]['before'] = figures
        write_report(report, work_dir / METRICS_FILE)
    return report
