"""The fine-tuning config as a file for the user. Once it is cached, that needs no torch."""

import json
import re
import shlex
from dataclasses import astuple
from itertools import count
from pathlib import Path
from typing import Any

from mmdet_omdet.finetuning.target import BriefRun, TrainingData
from mmdet_omdet.ranking.result import FineTuning
from mmdet_omdet.storage.atomic import write_text
from mmdet_omdet.storage.cache import Cache
from mmdet_omdet.storage.digest import text_digest
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.identity import fingerprint
from mmdet_omdet.zoo.mmdet_files import checkpoint_file

_PLACES = ('timm', 'hf', 'checkpoint')


def file_name(name: str) -> str:
    """``name`` as one harmless part of a path."""
    return re.sub(r'[^\w-]+', '_', name).strip('_-')[:60] or 'unnamed'


def write_config(entry: ZooEntry, data: TrainingData, folder: Path) -> FineTuning:
    """A config of the same name that differs, perhaps by the user's edits, is left alone."""
    text, _ = described_config(entry, data)
    stem = f'finetune_{file_name(entry.name)}'
    paths = (folder / (f'{stem}.py' if n == 1 else f'{stem}_{n}.py') for n in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == text.encode())
    write_text(path, text)
    command = ['omdet', 'train', str(path), '--work-dir', str(path.with_suffix(''))]
    return FineTuning(entry.name, str(path), shlex.join(command))


def described_config(
    entry: ZooEntry, data: TrainingData, brief: BriefRun | None = None
) -> tuple[str, str]:
    """The config as Python that inherits from no other file, and its ``recipe_digest``."""

    def describe() -> tuple[str, str]:
        from mmdet_omdet.engine.config_text import assignments
        from mmdet_omdet.finetuning.recipe import training_config

        config = training_config(entry, data, brief).to_dict()
        return assignments(config), recipe_digest(config)

    weights = entry.checkpoint and str(checkpoint_file(entry))
    key = fingerprint(entry), repr(entry), weights, astuple(data), repr(brief)
    text, digest = Cache('configs').get(key, describe)
    return text, digest


def recipe_digest(config: dict[str, Any]) -> str:
    """Of the model and how it is optimised, wherever its files lie."""

    def essence(value: Any) -> Any:
        if isinstance(value, dict):
            kept = (key for key in value if key not in _PLACES and value[key] is not None)
            return {str(key): essence(value[key]) for key in kept}
        return list(map(essence, value)) if isinstance(value, list | tuple) else value

    parts = [config.get(key) for key in ('model', 'optim_wrapper', 'auto_scale_lr')]
    return text_digest(json.dumps(essence(parts), sort_keys=True))
