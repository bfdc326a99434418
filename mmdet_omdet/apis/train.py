"""Train a model."""

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import broadcast_object_list, get_world_size

from mmdet_omdet.apis.configs import (
    keep_size,
    load_config,
    misspelt_keys,
    mixtures,
    require_mixture,
    source_entries,
    use_sources,
)
from mmdet_omdet.apis.reports import mark_trained_on, report_of, write_report
from mmdet_omdet.apis.sizes import same_size, set_size
from mmdet_omdet.datasets.catalog import sources_in
from mmdet_omdet.datasets.opened import opened, sharing_parsed_data
from mmdet_omdet.datasets.selection import read_source
from mmdet_omdet.engine.job import refusal
from mmdet_omdet.engine.process_state import restoring_process_state
from mmdet_omdet.engine.processes import join_processes
from mmdet_omdet.engine.runner import OmDetRunner
from mmdet_omdet.engine.work_dir import (
    METRICS_FILE,
    PROGRESS_FILE,
    claimed,
    default_work_dir,
    model_file,
    protect_earlier_run,
)
from mmdet_omdet.errors import UserError
from mmdet_omdet.evaluation.metric import with_mean
from mmdet_omdet.finetuning.fitting import follow_data, has_fixed_classes, use_mixtures
from mmdet_omdet.finetuning.hub import start_from_hub
from mmdet_omdet.finetuning.recipe import config_for_any_data
from mmdet_omdet.progress import note, noting_once
from mmdet_omdet.storage.download import fetch
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.checkpoint import Checkpoint
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_detectors import TYPES, published
from mmdet_omdet.zoo.hub_names import hub_source
from mmdet_omdet.zoo.mmdet_files import checkpoint_file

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


@noting_once()
@restoring_process_state()
@sharing_parsed_data()
def train(config: str | Path | Config, **options: Any) -> Run:
    """Train a config, or one given by path or shipped name, with the fields of ``TrainOptions``."""
    given = TrainOptions(**options)
    cfg = copy.deepcopy(config) if isinstance(config, Config) else load_config(config)
    cfg = _for_other_data(cfg, given)
    join_processes(cfg, given.launcher)
    configure(cfg, given)
    sources = [sources_in(dataset) for dataset in mixtures(cfg)]  # missing data stops us here

    named = given.work_dir or cfg.get('work_dir')
    name = Path(cfg.filename or 'run').stem
    shared = [Path(named) if named else default_work_dir(name, cfg.resume)]
    broadcast_object_list(shared)
    work_dir = shared[0].expanduser()
    if given.data and not named:
        for source in sources[0]:
            opened(source).keep_clear_of(work_dir, read_source(source), '--work-dir')
    if not cfg.get('separately'):
        return Run(work_dir, _train_one(cfg, work_dir, given, given.started))

    report: dict[str, dict] = {}
    for training, held_out in zip(sources[0], sources[1], strict=True):
        one = copy.deepcopy(cfg)
        use_sources(one, train=[asdict(training)], val=[asdict(held_out)])
        one.val_evaluator.mean = False
        report |= _train_one(one, work_dir / str(training.name), given, time.monotonic())
    trained_on = sum(row.get('trained_on', 0) for row in report.values())
    report = with_mean(report)
    if trained_on:
        report['mean']['trained_on'] = trained_on
    write_report(report, work_dir / METRICS_FILE)
    return Run(work_dir, report)


def configure(cfg: Config, given: TrainOptions) -> None:
    """Apply the options to the config. ``cfg_options`` have the last word."""
    _set_length(cfg, given)
    start = _start(cfg, given)
    base = None
    if start and (name := hub_source(start)):
        base = published(name)
    elif start:
        cfg.load_from = model_file(start)
        base = _described(fetch(cfg.load_from))
    if base and base.model['type'] == cfg.model.type == 'OmDet':
        cfg.model = base.model
        keep_size(cfg, base.pipeline)
    elif base and base.model['type'] in TYPES:
        require_mixture(cfg, 'train', **{'from': start})
        start_from_hub(cfg, base.model)
        if base.state_dict:
            keep_size(cfg, base.pipeline)
    elif start and cfg.model.type in TYPES:
        raise UserError(f'{start} holds no detector from the hub. Give the config of its own kind.')
    cfg.tune = given.tune or cfg.get('tune', 'full')
    if cfg.tune == 'prompt':
        cfg.optim_wrapper.optimizer.update(lr=PROMPT_LEARNING_RATE, weight_decay=0.0)
    is_trained = start or cfg.get('detects_untrained')
    if not is_trained and (cfg.tune == 'prompt' or cfg.get('needs_start')):
        raise UserError('This run tunes a trained model. Name it with --from MODEL.')
    _set_data(cfg, given, base)
    if start and (given.start or given.data) and any(mixtures(cfg)):
        cfg.setdefault('start_classes', ())
    if given.batch_size:
        cfg.total_batch_size = None
        cfg.train_dataloader.batch_size = max(given.batch_size // get_world_size(), 1)
    if given.seed is not None:
        cfg.merge_from_dict({'randomness.seed': given.seed})
    cfg.resume = given.resume or cfg.get('resume', False)
    cfg.merge_from_dict(dict(given.cfg_options))
    if start and hub_source(start):
        cfg.load_from = None  # The model fetches its own weights.
    cfg.setdefault('default_scope', 'mmdet')


def _start(cfg: Config, given: TrainOptions) -> str | Path | None:
    return given.start or given.cfg_options.get('load_from') or cfg.get('load_from')


def _for_other_data(cfg: Config, given: TrainOptions) -> Config:
    """A trained detector of mmdet's, whose config reads only its own data, is tuned as in a zoo."""
    start, loader = _start(cfg, given), cfg.get('train_dataloader')
    is_stock = loader and not str(loader.dataset.type).startswith('OmDet')
    if given.data and start and is_stock and has_fixed_classes(cfg.model) and not hub_source(start):
        cfg.merge_from_dict({k: v for k, v in given.cfg_options.items() if k.startswith('model.')})
        given.start = str(checkpoint_file(ZooEntry('start', checkpoint=str(start))))
        return config_for_any_data(cfg, given.start)
    return cfg


def _set_length(cfg: Config, given: TrainOptions) -> None:
    if not cfg.get('train_cfg'):
        name = cfg.filename or 'This config'
        raise UserError(f'{name} only tests. Use it with "omdet test MODEL --config ...".')
    if cfg.train_cfg.get('type') != 'ScheduleLoop':
        cfg.train_cfg = _our_loop(cfg.train_cfg)
    if {'train_cfg.max_epochs', 'train_cfg.max_iters'} & given.cfg_options.keys():
        cfg.train_cfg.update(minutes=None, max_iters=None)
    if given.minutes or given.steps:
        # A scheduler counts in the config's own epochs or steps; ours stretches to any length.
        cfg.param_scheduler = None
        cfg.train_cfg.update(minutes=given.minutes, max_iters=given.steps)


def _our_loop(loop: dict) -> dict[str, Any]:
    """The config of a ScheduleLoop that does what one of mmengine's two loops would."""
    if loop.get('max_iters'):
        own = dict(max_iters=loop['max_iters'], val_steps=loop.get('val_interval', 1000))
    else:
        keys = ('max_epochs', 'val_interval', 'dynamic_intervals')
        own = dict(val_interval=1) | {key: loop[key] for key in keys if loop.get(key)}
    return dict(type='ScheduleLoop', val_begin=loop.get('val_begin', 1), **own)


def _set_data(cfg: Config, given: TrainOptions, base: Checkpoint | None) -> None:
    entries = source_entries(given.data, given.weights, given.images, given.phrases)
    names = ('data', 'shots', 'size', 'data_root', 'phrases')
    require_mixture(cfg, 'train', **{name: getattr(given, name) for name in names})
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
    if entries or cfg.model.type == 'HubDetector' and not cfg.model.get('classes'):
        follow_data(cfg)


def _described(path: Path) -> Checkpoint | None:
    """What a checkpoint says of itself. Its weights are left for the runner to read."""
    return Checkpoint.parse(load_checkpoint(path, mmap=True), path)


def _take_up(cfg: Config, progress: Path, given: TrainOptions) -> None:
    """The model and image size are those of the run; options that ask otherwise still count."""
    stored = _described(progress)
    if stored is None:
        raise UserError(f"{progress} is another program's file. Give another --work-dir.")
    use_mixtures(cfg)
    cfg.model = stored.model
    cfg.merge_from_dict({k: v for k, v in given.cfg_options.items() if k.startswith('model.')})
    if given.size or any('pipeline' in key for key in given.cfg_options):
        tested = [dataset.pipeline for dataset in mixtures(cfg)][-1:]
        if tested and stored.pipeline and not same_size(stored.pipeline, tested[0]):
            raise refusal('another --size')
    keep_size(cfg, stored.pipeline)


def _train_one(cfg: Config, work_dir: Path, given: TrainOptions, started: float) -> dict[str, dict]:
    cfg.work_dir, cfg.overwrite = str(work_dir), given.overwrite
    protect_earlier_run(work_dir, cfg.resume, given.overwrite)
    if cfg.resume and (work_dir / PROGRESS_FILE).exists():
        _take_up(cfg, work_dir / PROGRESS_FILE, given)
    elif cfg.resume:
        note(f'{work_dir} has no checkpoint yet; starting from the beginning.')
    with claimed(work_dir, cfg.resume, given.overwrite), misspelt_keys():
        runner = OmDetRunner.from_cfg(cfg)
        runner.started = started
        runner.train()
        loop = runner.train_loop
        report = report_of(loop.metrics)
        if runner.val_loop:
            mark_trained_on(report, runner.val_dataloader.dataset, runner.history)
        for name, figures in report_of(loop.first_metrics).items():
            report[name]['before'] = figures
        write_report(report, work_dir / METRICS_FILE)
    return report
