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
from mmdet_omdet.zoo.checkpoint import Checkpoint


def load_for_inference(
    path: str | Path, prompt: str | Path | None = None, changes: Mapping[str, Any] | None = None
) -> tuple[Detector, Checkpoint]:
    """The model on the CPU, and its checkpoint. ``changes`` are dotted keys under 'model'."""
    if is_ready_model(path):
        stored = Checkpoint.untrained(load_config(path))
    else:
        stored = Checkpoint.read(model_file(path))
    config = Config(dict(model=stored.model))
    config.merge_from_dict(dict(changes or {}))
    stored.model = config.model.to_dict()
    detector = detector_of(stored.build().requires_grad_(False), stored.classes, stored.pipeline)
    if prompt is not None:
        load_prompt(detector, prompt)
    return detector, stored
