"""``OMDET_FAST=0`` leaves every model as plain PyTorch modules."""

import os

from mmdet_omdet.errors import UserError


def is_fast() -> bool:
    """Whether the rewrites are on."""
    value = os.environ.get('OMDET_FAST') or '1'
    if value not in ('0', '1'):
        raise UserError(f'OMDET_FAST is {value!r}; set it to 0 or 1.')
    return value == '1'
