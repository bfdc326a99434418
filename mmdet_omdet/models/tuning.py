"""Which parameters fine-tuning may change."""

from torch import nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.text_encoder import text_encoder_of


def restrict(model: nn.Module, tune: str) -> list[nn.Module]:
    """Freeze what ``tune`` leaves alone; the returned parts must also stay in evaluation mode.

    'full' trains everything that the config does not freeze, 'head' all but the backbone and
    neck, and 'prompt' only an offset to the feature of each of the model's own labels.
    """
    if tune not in ('full', 'head', 'prompt'):
        raise UserError(f'tune is {tune!r}; use full, head or prompt.')
    names = {'full': (), 'head': ('backbone', 'neck'), 'prompt': dict(model.named_children())}
    frozen = [part for name, part in model.named_children() if name in names[tune]]
    if tune == 'head':
        # A backbone that brings a new neck of its own names the rest ``pretrained``.
        frozen = [dict(part.named_children()).get('pretrained', part) for part in frozen]
    for part in frozen:
        part.requires_grad_(False)
    if tune == 'prompt':
        encoder = text_encoder_of(model)
        if encoder is None or not encoder.labels:
            raise UserError('Prompt tuning needs an OmDet model and data with class names.')
        encoder.add_prompt(encoder.labels.values())
    return frozen
