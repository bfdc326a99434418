"""Supply ``mmcv._ext`` where mmcv was installed without compiled ops."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import NoReturn

from mmdet_omdet.errors import UserError


def provide_mmcv_ops() -> None:
    """Make ``mmcv._ext`` importable. Imports neither torch nor mmcv."""
    if not any(isinstance(finder, _LastResort) for finder in sys.meta_path):
        sys.meta_path.append(_LastResort())


class _LastResort(Loader):
    """Python asks this finder after its own, so a compiled extension always wins."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, origin=__name__) if name == 'mmcv._ext' else None

    def exec_module(self, module: ModuleType) -> None:
        ops = import_module('mmdet_omdet.ops.mmcv_ext')
        vars(module).update({name: getattr(ops, name) for name in ops.__all__})
        vars(module)['__getattr__'] = _absent_op


def _absent_op(name: str) -> Callable[..., NoReturn]:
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
