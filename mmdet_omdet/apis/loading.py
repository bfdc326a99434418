"""Load a trained model the one way that testing, detection and export share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config

from mmdet_omdet.apis.configs import load_config
from mmdet_omdet.engine.work_dir import model_file
from mmdet_omdet.models.interface import Detector, detector_of
from mmdet_omdet.models.prompt_file import load_prompt
from mmdet_omdet.shipped import is_ready_model
from mmdet_omdet.storage.download import fetch
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.checkpoint import Checkpoint
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_detectors import published
from mmdet_omdet.zoo.hub_names import hub_source
from mmdet_omdet.zoo.mmdet_detectors import ForeignCheckpoint
from mmdet_omdet.zoo.mmdet_files import checkpoint_file


def read_model(path: str | Path, config: str | Path | None = None) -> Checkpoint:
    """What a command's MODEL stands for. ``config`` is read only for a checkpoint of mmdet's."""
    if is_ready_model(path):
        return Checkpoint.untrained(load_config(path))
    if name := hub_source(path):
        return published(name)
    if config is None:
        return Checkpoint.read(fetch(model_file(path)))
    file = checkpoint_file(ZooEntry('model', checkpoint=str(path)))
    content = load_checkpoint(file)
    stored = Checkpoint.parse(content, file)
    return stored or ForeignCheckpoint.of(content, file, load_config(config))


def load_for_inference(
    path: str | Path,
    prompt: str | Path | None = None,
    changes: Mapping[str, Any] | None = None,
    config: str | Path | None = None,
) -> tuple[Detector, Checkpoint]:
    """The model on the CPU, and its checkpoint. ``changes`` are dotted keys under 'model'."""
    stored = read_model(path, config)
    changed = Config(dict(model=stored.model))
    changed.merge_from_dict(dict(changes or {}))
    stored.model = changed.model.to_dict()
    detector = detector_of(stored.build().requires_grad_(False), stored.classes, stored.pipeline)
    if prompt is not None:
        load_prompt(detector, prompt)
    return detector, stored
