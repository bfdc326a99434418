"""Build another library's model in silence, without fetching or drawing weights in vain."""

import inspect
import io
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from mmdet_omdet.errors import UserError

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


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the libraries, and turn whatever a model's code raises into a reason to skip it."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(), redirect_stdout(io.StringIO()), torch.random.fork_rng([]):
            warnings.simplefilter('ignore')
            yield
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name in ('timm', 'transformers'):
            reason = f'It needs {error.name}: pip install "mmdet_omdet[hub]"'
        else:
            detail = ' '.join(str(error).split())[:400]
            reason = f'It cannot be built or run ({type(error).__name__}: {detail})'
        raise UserError(reason) from error
    finally:
        logging.disable(level)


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
    arguments: Mapping = inspect.signature(module).parameters if module else {}
    return 'pretrained' in arguments and arguments['pretrained'].default is True
