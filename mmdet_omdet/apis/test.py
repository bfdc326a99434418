"""Measure a trained model on held-out images."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from mmdet_omdet.apis.configs import (
    load_config,
    misspelt_keys,
    mixtures,
    require_mixture,
    source_entries,
    use_sources,
)
from mmdet_omdet.apis.guards import lift_guards
from mmdet_omdet.apis.loading import load_for_inference
from mmdet_omdet.apis.reports import mark_trained_on, report_of, require_report_file, write_report
from mmdet_omdet.apis.sizes import at_size
from mmdet_omdet.datasets.catalog import sources_in
from mmdet_omdet.datasets.data_use import DataUse
from mmdet_omdet.datasets.dataset import OmDetDataset
from mmdet_omdet.datasets.history import History
from mmdet_omdet.datasets.old_history import UNKNOWN
from mmdet_omdet.datasets.opened import sharing_parsed_data
from mmdet_omdet.datasets.sides import choosing_for
from mmdet_omdet.datasets.stock import parts_of
from mmdet_omdet.engine.past import described, recall
from mmdet_omdet.engine.process_state import restoring_process_state
from mmdet_omdet.engine.processes import join_processes
from mmdet_omdet.engine.runner import OmDetRunner
from mmdet_omdet.engine.work_dir import MODEL_FILE
from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import listed
from mmdet_omdet.models.interface import Detector
from mmdet_omdet.progress import note, noting_once
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.mmdet_detectors import ForeignCheckpoint


@noting_once()
@restoring_process_state()
def test(
    checkpoint: str | Path,
    data: Sequence[str | Path] = (),
    *,
    split: str | None = None,
    images: Sequence[str | Path] = (),
    phrases: Mapping[str, str] | None = None,
    config: str | Path | None = None,
    data_root: str | None = None,
    prompt: str | Path | None = None,
    size: int | None = None,
    out: str | Path | None = None,
    any_word: bool = False,
    anywhere: bool = False,
    launcher: str = 'none',
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, dict]:
    """The figures of each data set in ``data``, or else in ``config``; see ``omdet test``."""
    if not data and config is None:
        raise UserError('Say what to test on, with --data PATH or --config CONFIG.')
    if out is not None:
        out = Path(out).expanduser()
        require_report_file(out)
    with misspelt_keys():
        detector, stored = load_for_inference(checkpoint, prompt, cfg_options, config)
    # With data of the user's, the config of an mmdet checkpoint describes only the model.
    has_sets = config is not None and not (data and isinstance(stored, ForeignCheckpoint))
    cfg = load_config(config) if config and has_sets else _config_for(detector.pipeline)
    cfg.merge_from_dict(dict(cfg_options or {}))
    # The paper's protocols are tests of new words on new images.
    head = (cfg.get('model') or {}).get('roi_head') or {}
    is_protocol = not data and not head.get('dense_proposals')
    lift_guards(detector, stored, any_word or is_protocol, anywhere or is_protocol)
    join_processes(cfg, launcher)
    options = dict(data=data, size=size, split=split, data_root=data_root, phrases=phrases)
    require_mixture(cfg, 'test', **options)
    if entries := source_entries(data, (), images):
        use_sources(cfg, test=entries)
    pipeline = at_size(detector.pipeline, size)
    for dataset in mixtures(cfg):
        dataset.pipeline = pipeline
        changes = dict(split=split, data_root=data_root, phrases=phrases)
        dataset.update({key: value for key, value in changes.items() if value})
    if not detector.answers_by_name and cfg.test_evaluator.get('type') == 'OmDetMetric':
        cfg.test_evaluator.classes = detector.labels

    keys = ('test_dataloader', 'test_evaluator', 'test_cfg', 'launcher')
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        runner = OmDetRunner(
            detector.model,
            scratch,
            default_hooks=cfg.get('default_hooks'),
            default_scope='mmdet',
            **{key: cfg[key] for key in keys},
        )
        with sharing_parsed_data():
            in_use = sources_in(cfg.test_dataloader.dataset)
            history = recall(stored, in_use)
            if prompt is not None:
                history = History.joined([history, _history_of_prompt(Path(prompt), in_use)])
            with choosing_for(history, testing=True):
                dataset = runner.test_dataloader.dataset
        for part in parts_of(dataset):
            if isinstance(part, OmDetDataset):
                _check_classes(detector, part)
        report = report_of(runner.test())
    mark_trained_on(report, dataset, history)
    if out is not None:
        write_report(report, Path(out))
    return report


def _history_of_prompt(prompt: Path, in_use: Sequence[DataUse]) -> History:
    """A prompt of format 1 says nothing of its data, but the model in its work dir does."""
    if images := load_checkpoint(prompt).get('images'):
        return History.from_stored(images)
    if (model := prompt.expanduser().with_name(MODEL_FILE)).is_file():
        return recall(described(load_checkpoint(model, mmap=True)), in_use)
    note(UNKNOWN)
    return History()


def _check_classes(detector: Detector, data: OmDetDataset) -> None:
    """Say which of the data's classes the model cannot find, and refuse if that is all."""
    if detector.takes_new_words:
        return
    if not data.vocabulary:
        raise UserError(f'{data.name} has captions, and this model has only fixed classes.')
    unknown = set(detector.lacks(list(data.vocabulary)))
    if detector.reads_names:
        unread = detector.lacks(list(data.vocabulary.values()))
        unknown = {name for name in unknown if data.vocabulary[name] in unread}
    lacking = [name for name in data.present if name in unknown]
    if lacking == data.present:
        raise UserError(
            f'This model has fixed classes, and none of those in {data.name}. '
            f'{listed("Its own", detector.labels)} {listed("Those of the data", lacking)} '
            'Rename the classes in the data, or train the model on it.'
        )
    if lacking:
        note(listed(f'{data.name}: Classes that this model lacks, which score 0', lacking))


def _config_for(pipeline: list[dict]) -> Config:
    loader = dict(
        batch_size=4,
        num_workers=4 if torch.cuda.is_available() else 0,
        sampler=dict(type='DefaultSampler', shuffle=False),
        dataset=dict(type='OmDetMixture', split='auto-test', pipeline=pipeline, test_mode=True),
    )
    return Config(
        dict(test_dataloader=loader, test_evaluator=dict(type='OmDetMetric'), test_cfg={})
    )
