"""Remember what a Hugging Face model computed, so that a repeated command need not load it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from mmdet_omdet.storage.atomic import atomic_path
from mmdet_omdet.storage.cache import cache_dir
from mmdet_omdet.storage.digest import text_digest
from mmdet_omdet.version import __version__


def remembered_output(model: str, question: object, compute: Callable[[], Tensor]) -> Tensor:
    """``compute()``, or its earlier result for this question and this revision of the model."""
    if memo := _memo(model, question):
        with suppress(OSError, ValueError, EOFError):
            return torch.from_numpy(np.load(memo))
    result = compute()
    # Computing may have downloaded the model. A cache that is full or read-only costs only time.
    if memo := _memo(model, question):
        with suppress(OSError), atomic_path(memo) as partial:
            np.save(partial, result.numpy())
    return result


def _memo(model: str, question: object) -> Path | None:
    if (revision := _revision(model)) is None:
        return None
    return cache_dir() / 'text' / f'{text_digest(repr((__version__, revision, question)))}.npy'


def _revision(model: str) -> object:
    """The state of a folder's files, or the snapshot in the hub's cache. None if unknown."""
    with suppress(ImportError, OSError, ValueError):
        if Path(model).is_dir():
            files = {path: path.stat() for path in sorted(Path(model).resolve().iterdir())}
            return [(path, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for path, s in files.items()]
        from huggingface_hub import try_to_load_from_cache

        config = try_to_load_from_cache(model, 'config.json')
        return config if isinstance(config, str) else None
    return None
