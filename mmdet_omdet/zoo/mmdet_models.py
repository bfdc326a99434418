"""Detectors that mmdet builds: its own, converted ones of other projects, and OmDet."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config, ConfigDict, DefaultScope, DictAction
from mmengine.model import revert_sync_batchnorm
from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.building import skipping_initialisation, without_downloads
from mmdet_omdet.zoo.checkpoint import Checkpoint
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_weights import with_own_names
from mmdet_omdet.zoo.layouts import backbone_and_neck
from mmdet_omdet.zoo.mmdet_detectors import class_names
from mmdet_omdet.zoo.mmdet_files import checkpoint_file, config_file
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.normalisation import Normalisation
from mmdet_omdet.zoo.strict_loading import load_strictly


@dataclass
class DetectorParts:
    """What an entry with a checkpoint consists of.

    Attributes:
        config: The entry's ``mmengine.Config``; ``None`` for a checkpoint that holds its own.
        model: Its config, which names no starting weights, with ``backbone`` and perhaps ``neck``.
        state: The weights ``backbone.*`` and ``neck.*`` under mmdet's names.
        is_whole: Whether it is a detector of mmdet's, whose head also loads from the file as it is.
        classes: The names of that head's outputs.
    """

    config: Any
    model: dict[str, Any]
    normalisation: Normalisation
    checkpoint: Path
    state: dict[str, Tensor]
    is_whole: bool
    classes: tuple[str, ...]


def read_config(entry: ZooEntry) -> Any:
    """The entry's ``mmengine.Config`` with its ``cfg_options``, or ``None``. This runs the file."""
    path = config_file(entry)
    if path is None:
        return None
    config = Config.fromfile(path)
    options = argparse.Namespace()
    DictAction([], 'changes')(argparse.ArgumentParser(), options, entry.cfg_options)
    config.merge_from_dict(options.changes)
    if 'backbone' not in (config.get('model') or {}):
        raise UserError(f'{path} describes no model with a backbone. Give an mmdet 3 config.')
    return config


def read_detector(entry: ZooEntry, config: Any = None) -> DetectorParts:
    """``config`` stands in for the entry's own."""
    path = checkpoint_file(entry)
    checkpoint = load_checkpoint(path, mmap=True)
    config = read_config(entry) if config is None else config
    described = config or Checkpoint.parse(checkpoint, path)
    if described is None:  # Its meta.cfg is Python source, and is not ours to run.
        raise UserError(f'{path} is not an OmDet checkpoint, so its entry needs a config.')
    model = without_downloads(described.model)
    preprocessor = model.get('data_preprocessor') or (config or {}).get('data_preprocessor')
    if not preprocessor:
        raise UserError(
            'Its config has no data_preprocessor, so its pixel normalisation is unknown. '
            'Give an mmdet 3 config.'
        )
    state = backbone_and_neck(checkpoint)
    if not state:
        raise UserError(f"{path} holds no backbone weights. Give a detector's checkpoint.")
    stored = checkpoint.get('state_dict', checkpoint)
    # Self-supervised files in mmdet's layout have a momentum copy, and a head of another kind.
    has_head = any('bbox_head.' in key for key in stored)
    is_whole = has_head and not any('backbone_k.' in key for key in stored)
    normalisation = Normalisation.from_mmdet(preprocessor)
    classes = class_names(checkpoint, model, config or {})
    return DetectorParts(config, model, normalisation, path, state, is_whole, classes)


def load_mmdet_network(entry: ZooEntry) -> Network:
    parts = read_detector(entry)
    with skipping_initialisation():
        modules = build_parts(parts.model)
    both = nn.ModuleDict(modules)
    load_strictly(both, with_own_names(both, parts.state), parts.checkpoint)
    return Network(modules['backbone'], modules.get('neck'), parts.normalisation, is_pyramid=True)


def build_parts(model: Mapping[str, Any]) -> dict[str, nn.Module]:
    from mmdet.registry import MODELS

    config = ConfigDict(model)
    with DefaultScope.overwrite_default_scope(config.get('_scope_', 'mmdet')):
        modules = {'backbone': MODELS.build(config.backbone)}
        if neck := config.get('neck'):
            # A config may leave the neck's input widths to a backbone that knows them.
            if hasattr(modules['backbone'], 'channels') and isinstance(neck, dict):
                neck.setdefault('in_channels', modules['backbone'].channels)
            modules['neck'] = MODELS.build(neck)
    return {name: revert_sync_batchnorm(module) for name, module in modules.items()}
