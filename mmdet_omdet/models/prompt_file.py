"""The result of prompt tuning as a small file: label features for one base model."""

import hashlib
from pathlib import Path

import torch
from torch import nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.checkpoint import FORMAT, require_format
from mmdet_omdet.models.text_encoder import text_encoder_of
from mmdet_omdet.storage.atomic import atomic_path
from mmdet_omdet.storage.loading import load_checkpoint


def save_prompt(model: nn.Module, path: Path) -> None:
    """Write the tuned features of the model's own labels."""
    encoder = text_encoder_of(model)
    assert encoder is not None
    content = dict(
        omdet_prompt=FORMAT,
        base=_fingerprint(model),
        labels=encoder.labels,
        phrases=encoder.prompted,
        features=encoder.features(encoder.prompted).detach().cpu(),
    )
    with atomic_path(path) as partial:
        torch.save(content, partial)


def load_prompt(model: nn.Module, path: str | Path) -> None:
    """Make a prompt's labels the own labels of the model that it was tuned for."""
    content = load_checkpoint(path)
    if 'omdet_prompt' not in content:
        raise UserError(f'{path} is not a prompt file. Give the prompt.pth from --tune prompt.')
    require_format(content['omdet_prompt'], path)
    encoder = text_encoder_of(model)
    if encoder is None or content['base'] != _fingerprint(model):
        raise UserError(f'{path} was tuned for another model. Give the one it was started from.')
    encoder.store(content['phrases'], content['features'])
    encoder.labels = content['labels']


def _fingerprint(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, parameter in model.named_parameters():
        if not name.endswith('.prompt'):
            digest.update(parameter.detach().cpu().numpy().tobytes())
    return digest.hexdigest()
