"""Find the backbone and neck in a checkpoint, and give their weights mmdet's names."""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

# Applied in order to every name.
_RENAMINGS = (
    (r'^module\.', ''),  # saved from DistributedDataParallel
    (r'^encoder\.(?=conv1\.|bn1\.|layer\d)', 'backbone.'),  # SoCo
    (r'^backbone\.0\.body\.', 'backbone.'),  # UP-DETR and DETReg, like DETR
    (r'^input_proj\.(?=weight|bias)', 'neck.convs.0.conv.'),  # UP-DETR
    (r'^input_proj\.([012])\.', r'neck.convs.\1.#'),  # DETReg, like Deformable DETR
    (r'^input_proj\.3\.', 'neck.extra_convs.0.#'),
    (r'#0\.', 'conv.'),
    (r'#1\.', 'gn.'),
    (r'\.conv2_offset\.', '.conv2.conv_offset.'),  # deformable layers of early mmdet
)
# The momentum copies of SoCo and InsLoc (encoder_k, backbone_k, neck_k) do not match.
_KEPT = re.compile(r'(backbone|neck)\.(?!fc\.)')


def backbone_and_neck(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    """The weights named ``backbone.*`` and ``neck.*``; empty if this is no detector's file."""
    nested = (checkpoint.get(key) for key in ('state_dict', 'model'))
    state = next((value for value in nested if isinstance(value, Mapping)), checkpoint)
    renamed = {
        _rename(str(key)): value for key, value in state.items() if isinstance(value, Tensor)
    }
    return {key: value for key, value in renamed.items() if _KEPT.match(key)}


def _rename(key: str) -> str:
    for pattern, replacement in _RENAMINGS:
        key = re.sub(pattern, replacement, key)
    return key
