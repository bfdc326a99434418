"""Start from the weights of another model, such as mmdet's Sparse R-CNN."""

from collections import Counter
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.zoo.hf_weights import with_own_names

FROM_SPARSE_RCNN = {
    'roi_head.bbox_head.': 'roi_head.blocks.',
    '.attention.attn.': '.attention.',
    '.instance_interactive_conv': '.interaction',
}
STORED_WORDS = 'text_encoder.words'
STORED_TEXT = (STORED_WORDS, 'text_encoder.table')
# A detector that was given more queries keeps those that it had.
QUERIES = ('query_embedding.weight', 'proposal_bboxes.weight', 'proposal_features.weight')


def fitting_weights(
    model: nn.Module, weights: Mapping[str, Tensor]
) -> tuple[dict[str, Tensor], str]:
    """Those of ``weights`` that a model can take, under its names, and a report on them."""
    own, weights = model.state_dict(), with_own_names(model, weights)
    is_omdet = any(name.endswith(STORED_TEXT) for name in own)
    taken, unused = {}, []
    for key, value in weights.items():
        name = key.removeprefix('module.')
        for theirs, ours in FROM_SPARSE_RCNN.items():
            name = name.replace(theirs, ours) if is_omdet else name
        if name in own and name.endswith(QUERIES) and value.shape[1:] == own[name].shape[1:]:
            value = torch.cat([value, own[name][len(value) :].to(value)])
        if name in own and (name.endswith(STORED_TEXT) or own[name].shape == value.shape):
            taken[name] = value
        else:
            unused.append(key)
    if not taken:
        raise UserError(
            'No weight in that checkpoint fits this model. Start from an OmDet, or from a '
            'Sparse R-CNN with the config omdet_r50.'
        )
    new = [name for name in own if name not in taken and not name.endswith(STORED_TEXT)]
    lines = {'taken': taken, 'newly initialised': new, 'not used': unused}
    return taken, '\n'.join(f'  {title}: {_parts(keys)}' for title, keys in lines.items() if keys)


def _parts(keys: Iterable[str]) -> str:
    """How many tensors each part has, with the head's blocks counted together."""

    def part(key: str) -> str:
        words = [word for word in key.split('.') if not word.isdigit()]
        in_block = len(words) > 2 and words[1] in ('blocks', 'bbox_head')
        return words[2] if in_block else words[1] if words[0] == 'roi_head' else words[0]

    return ', '.join(f'{name} ({count})' for name, count in Counter(map(part, keys)).items())
