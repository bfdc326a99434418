"""The ops that only compiled mmcv has."""

from collections.abc import Callable
from typing import NoReturn

from mmdet_omdet.errors import UserError


def absent_op(name: str) -> Callable[..., NoReturn]:
    """mmcv checks at import that each op exists, so an absent one may fail only when called."""
    if name.startswith('_'):
        raise AttributeError(name)

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise needs_compiled_mmcv(name)

    return refuse


def needs_compiled_mmcv(op: str) -> UserError:
    """The error for an op that only compiled mmcv has."""
    return UserError(
        f"This model needs mmcv's compiled op {op}, and the installed mmcv has no compiled ops. "
        'mmdet_omdet supplies only NMS, average RoIAlign, focal loss, deformable convolution and '
        'multi-scale deformable attention. Choose a model without that op, or install compiled '
        'mmcv: pip uninstall mmcv-lite && mim install "mmcv>=2.0,<2.2"'
    )
