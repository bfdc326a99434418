"""The result of prompt tuning as a small file: label features for one base model."""

import hashlib
from pathlib import Path

import torch
from torch import nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.interface import Detector
from mmdet_omdet.storage.atomic import atomic_path
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.checkpoint import require_format

FORMAT = 1


def save_prompt(detector: Detector, path: Path, images: dict | None = None) -> None:
    """Write the tuned features of the model's own labels, and the ``images`` of its history."""
    encoder = detector.text_encoder
    # In the table's order, so that loading gives them the rows that the homes refer to.
    phrases = sorted(encoder.prompted, key=encoder.rows.__getitem__)
    content = dict(
        omdet_prompt=FORMAT,
        base=_fingerprint(detector.model),
        labels=encoder.labels,
        phrases=phrases,
        features=encoder.features(phrases).detach().cpu(),
        homes=encoder.homes and encoder.homes.stored(),
        images=images,
    )
    with atomic_path(path) as partial, partial.open('wb') as file:
        torch.save(content, file)


def load_prompt(detector: Detector, path: str | Path) -> None:
    """Make a prompt's labels the own labels of the model that it was tuned for."""
    content = load_checkpoint(path)
    if 'omdet_prompt' not in content:
        raise UserError(f'{path} is not a prompt file. Give a prompt.pth from prompt tuning.')
    require_format(content['omdet_prompt'], FORMAT, path)
    encoder = detector.text_encoder
    if content['base'] != _fingerprint(detector.model):
        raise UserError(f'{path} was tuned for another model. Give the one it was started from.')
    encoder.store(content['phrases'], content['features'])
    encoder.labels = content['labels']
    encoder.restore_homes(content.get('homes'))


def _fingerprint(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, parameter in model.named_parameters():
        if not name.endswith('.prompt'):
            digest.update(parameter.detach().cpu().numpy().tobytes())
    return digest.hexdigest()
