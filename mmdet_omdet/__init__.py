"""Rank pre-trained detectors for a data set, and train and run OmDet.

Importing this package loads neither torch nor mmdet. It arranges for mmcv's missing ops to be
supplied, and for our modules to be registered as soon as mmdet is imported, in either order.
"""

from importlib import import_module
from types import ModuleType
from typing import Any

from wrapt import when_imported

from mmdet_omdet.ops.provider import provide_mmcv_ops
from mmdet_omdet.shipped import let_configs_inherit
from mmdet_omdet.version import __version__

__all__ = ['OmDetInferencer', '__version__', 'ranking']

provide_mmcv_ops()
when_imported('mmengine')(let_configs_inherit)


# The hook is on the top-level package: when that finishes, no module of mmdet is half imported.
@when_imported('mmdet')
def _register(_: ModuleType) -> None:
    import_module('mmdet_omdet.apis.registration')


def __getattr__(name: str) -> Any:
    if name == 'OmDetInferencer':
        return import_module('mmdet_omdet.apis.inferencer').OmDetInferencer
    if name == 'ranking':
        return import_module('mmdet_omdet.ranking')
    raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
