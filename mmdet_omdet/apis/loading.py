"""Load a trained model the one way that testing, detection and export share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from torch import nn

from mmdet_omdet.apis.work_dir import model_file
from mmdet_omdet.models.checkpoint import Checkpoint
from mmdet_omdet.models.prompt_file import load_prompt


def load_for_inference(
    path: str | Path, prompt: str | Path | None = None, changes: Mapping[str, Any] | None = None
) -> tuple[nn.Module, Checkpoint]:
    """The model on the CPU, and its checkpoint. ``changes`` are dotted keys under 'model'."""
    stored = Checkpoint.read(model_file(path))
    config = Config(dict(model=stored.model))
    config.merge_from_dict(dict(changes or {}))
    stored.model = config.model.to_dict()
    model = stored.build()
    if prompt is not None:
        load_prompt(model, prompt)
    return model.requires_grad_(False), stored
