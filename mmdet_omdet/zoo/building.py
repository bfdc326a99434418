"""Build a model whose weights are about to be loaded, without fetching or drawing others."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from torch import nn
from torch.overrides import TorchFunctionMode

_INITIALISERS = {'uniform_', 'normal_', 'kaiming_uniform_', 'kaiming_normal_', 'erfinv_'}


class skipping_initialisation(TorchFunctionMode):
    """Leave new parameters at zero: drawing them takes longer than loading the real ones."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(function, '__name__', '') in _INITIALISERS:
            tensor = args[0] if args else kwargs['tensor']
            if isinstance(tensor, nn.Parameter):
                tensor.data.zero_()
                return tensor
        return function(*args, **kwargs)


def without_downloads(config: Any) -> Any:
    """A copy of a model's config that names no starting weights. Random starts are kept."""
    if isinstance(config, list):
        return [without_downloads(item) for item in config if not _is_file_start(item)]
    if not isinstance(config, Mapping):
        return config
    kept = {
        key: without_downloads(value)
        for key, value in config.items()
        if key != 'checkpoint_path' and not _is_file_start(value)  # The key is timm's.
    }
    if start := kept.get('pretrained', _is_pretrained_by_default(kept.get('type'))):
        kept['pretrained'] = False if start is True else None
    return kept


def _is_file_start(value: object) -> bool:
    return isinstance(value, Mapping) and str(value.get('type')).endswith('Pretrained')


def _is_pretrained_by_default(kind: object) -> bool:
    from mmdet.registry import MODELS

    module = MODELS.module_dict.get(str(kind).removeprefix('mmdet.'))
    argument = module and inspect.signature(module).parameters.get('pretrained')
    return bool(argument) and argument.default is True
