"""Measure a trained model on held-out images."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import master_only

from mmdet_omdet.apis.configs import (
    load_config,
    misspelt_keys,
    mixtures,
    source_entries,
    use_sources,
)
from mmdet_omdet.apis.loading import load_for_inference
from mmdet_omdet.apis.sizes import at_size
from mmdet_omdet.datasets.opened import sharing_parsed_data
from mmdet_omdet.engine.processes import join_processes
from mmdet_omdet.engine.runner import OmDetRunner
from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.atomic import write_text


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
    launcher: str = 'none',
    cfg_options: Mapping[str, Any] | None = None,
) -> dict[str, dict]:
    """The figures of each data set in ``data``, or else in ``config``; see ``omdet test``."""
    if not data and config is None:
        raise UserError('Say what to test on, with --data PATH or --config CONFIG.')
    if out is not None and Path(out).is_dir():
        raise UserError(f'--out takes the name of a JSON file, and {out} is a folder.')
    with misspelt_keys():
        detector, stored = load_for_inference(checkpoint, prompt, cfg_options)
    cfg = _config_for(detector.pipeline) if config is None else load_config(config)
    cfg.merge_from_dict(dict(cfg_options or {}))
    join_processes(cfg, launcher)
    use_our_runner(cfg)
    if data:
        use_sources(cfg, test=source_entries(data, (), images))
    pipeline = at_size(detector.pipeline, size)
    for dataset in mixtures(cfg):
        dataset.pipeline = pipeline
        changes = dict(split=split, data_root=data_root, phrases=phrases)
        dataset.update({key: value for key, value in changes.items() if value})
    if not detector.reads_names and cfg.test_evaluator.get('type') == 'OmDetMetric':
        cfg.test_evaluator.classes = detector.labels

    keys = ('test_dataloader', 'test_evaluator', 'test_cfg', 'launcher', 'default_hooks')
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        runner = OmDetRunner(
            detector.model,
            scratch,
            custom_hooks=[dict(type='OmDetHook'), dict(type='ProgressHook')],
            default_scope='mmdet',
            **{key: cfg[key] for key in keys},
        )
        with sharing_parsed_data():
            runner.test_loop  # noqa: B018  (this builds it)
        report = report_of(runner.test())
    if out is not None:
        write_report(report, Path(out))
    return report


def use_our_runner(cfg: Config) -> None:
    """Add our hooks to any mmdet config, and remove the one whose saving we replace."""
    hooks = list(cfg.get('custom_hooks') or ())
    present = {hook['type'] for hook in hooks}
    ours = [dict(type=name) for name in ('OmDetHook', 'ProgressHook') if name not in present]
    cfg.custom_hooks = hooks + ours
    cfg.default_hooks = dict(cfg.get('default_hooks') or {}, checkpoint=None)
    cfg.setdefault('default_scope', 'mmdet')


def report_of(metrics: Mapping[str, Any]) -> dict[str, dict]:
    """An evaluator's 'DATA SET/FIGURE' keys, nested by data set."""
    if 'report' in metrics:
        return metrics['report']
    report: dict[str, dict] = {}
    for key, value in metrics.items():
        name, _, figure = key.rpartition('/')
        figure = {'bbox_mAP': 'AP', 'bbox_mAP_50': 'AP50'}.get(figure, figure)
        report.setdefault(name, {})[figure] = float(value)
    return report


@master_only
def write_report(report: Mapping[str, dict], path: Path) -> None:
    """Write the figures as JSON."""
    write_text(path, json.dumps(report, indent=2, ensure_ascii=False) + '\n')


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
