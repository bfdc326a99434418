"""Which parameters fine-tuning may change."""

from torch import nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.interface import Detector


def restrict(detector: Detector, tune: str) -> list[nn.Module]:
    """Freeze what ``tune`` leaves alone; the returned parts must also stay in evaluation mode.

    'full' trains everything that the config does not freeze, 'head' all but the backbone and
    neck, and 'prompt' only an offset to the feature of each of the model's own labels.
    """
    if tune not in ('full', 'head', 'prompt'):
        raise UserError(f'tune is {tune!r}; use full, head or prompt.')
    parts = dict(full=[], head=detector.backbones, prompt=list(detector.model.children()))
    frozen = parts[tune]
    for part in frozen:
        part.requires_grad_(False)
    if tune == 'prompt':
        encoder = detector.text_encoder
        if not encoder.labels:
            raise UserError('Prompt tuning needs data with class names.')
        encoder.add_prompt(encoder.labels.values())
    return frozen
