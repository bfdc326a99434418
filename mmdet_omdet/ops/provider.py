"""Supply ``mmcv._ext`` where mmcv was installed without compiled ops."""

import sys
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType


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
        vars(module)['__getattr__'] = ops.absent_op
