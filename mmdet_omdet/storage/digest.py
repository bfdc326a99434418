"""Tell whether files or a model have changed, reading as little as possible."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from mmdet_omdet.storage.cache import Cache

# File times advance in ticks, so a write just after another may leave them as they were.
_CLOCK_TICK = 0.02
_DIGESTS = Cache('digests', code=('storage',), libraries=(), settings=())


def text_digest(text: str) -> str:
    """The SHA-256 of ``text``, in hex."""
    return hashlib.sha256(text.encode(errors='surrogateescape')).hexdigest()


def read_digest(path: Path) -> str:
    """The SHA-256 of the file's content, in hex."""
    digest = hashlib.sha256()
    with path.open('rb') as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def file_digest(path: Path) -> str:
    """``read_digest``, remembered in the cache until the file is written to or replaced."""
    if time.time() - path.stat().st_ctime < _CLOCK_TICK:
        time.sleep(_CLOCK_TICK)
    return _DIGESTS.get(_state(path), lambda: read_digest(path))


def model_revision(model: str) -> object:
    """The state of a folder's files, or a model's snapshot in the hub's cache. None if unknown."""
    with suppress(ImportError, OSError, ValueError):
        if Path(model).is_dir():
            return [*map(_state, sorted(Path(model).iterdir()))]
        from huggingface_hub import try_to_load_from_cache

        config = try_to_load_from_cache(model, 'config.json')
        return config if isinstance(config, str) else None
    return None


def _state(path: Path) -> tuple:
    status = path.stat()
    return path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
