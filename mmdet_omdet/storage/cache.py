"""The disk cache. An entry is intact and made by the running code, or it counts as absent."""

import io
import json
import os
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_128

from mmdet_omdet.progress import note
from mmdet_omdet.storage.atomic import atomic_path

DAY = 24 * 3600
# How long an unused entry stays. One of other code may belong to another environment.
KEPT_DAYS, OTHER_CODE_DAYS = 30, 7
IMAGE_LIBRARIES = (
    *('numpy', 'pillow', 'simplejpeg', 'tifffile', 'imagecodecs'),
    *(f'opencv{more}-python{less}' for more in ('', '-contrib') for less in ('', '-headless')),
)
MODEL_LIBRARIES = (
    *IMAGE_LIBRARIES,
    *('scipy', 'torch', 'torchvision', 'timm', 'transformers', 'tokenizers'),
    *('mmcv', 'mmcv-lite', 'mmdet', 'mmengine', 'mmpretrain'),
)
_PACKAGE = Path(__file__).parents[1]
_ENTRY_NAME = re.compile(r'(\.partial-)?[0-9a-f]{32}')
_CHECKSUM_BYTES = 16


def cache_dir() -> Path:
    """``$OMDET_CACHE``, or ``mmdet_omdet`` in the user's cache folder. It may not exist yet."""
    user_cache = Path(os.environ.get('XDG_CACHE_HOME') or '~/.cache')
    return Path(os.environ.get('OMDET_CACHE') or user_cache / 'mmdet_omdet').expanduser().absolute()


def cache_key(*parts: Any) -> str:
    """A digest of plain data, paths and arrays."""

    def plain(part: Any) -> Any:
        if isinstance(part, np.ndarray | np.generic):
            return part.dtype.str, part.shape, xxh3_128(part.tobytes()).hexdigest()
        return os.fspath(part)

    return xxh3_128(json.dumps(parts, default=plain).encode()).hexdigest()


@dataclass(frozen=True)
class Cache:
    """Values of one kind: arrays, or what JSON holds. A key is anything that ``cache_key`` takes.

    Attributes:
        code: The folders of this package whose source computes the values.
        libraries: The distributions whose versions matter to the values.
        settings: The environment variables that matter.
    """

    kind: str
    code: tuple[str, ...] = ('.', '.mim/configs')
    libraries: tuple[str, ...] = MODEL_LIBRARIES
    settings: tuple[str, ...] = ('OMDET_PRECISION', 'OMDET_FAST')
    _spare: list[Path] = field(default_factory=list, init=False, compare=False)

    def get(self, key: Any, compute: Callable[[], Any]) -> Any:
        """The stored value, or else ``compute()``, which is then stored."""
        if (value := self.read(key)) is None:
            self.write(key, value := compute())
        return value

    def read(self, key: Any) -> Any:
        """The stored value, or None."""
        entry = self._entry(key)
        for path in (entry, *(folder / entry.name for folder in self._spare)):
            if (value := _read(path)) is not None:
                return value
        return None

    def write(self, key: Any, value: Any) -> None:
        """Store a value if the disk takes it: a full or read-only cache costs only time."""
        entry = self._entry(key)
        _remove_unused(entry.parent, today=time.time() // DAY)
        try:
            _write(entry, value)
        except OSError:
            for folder in self._spare[-1:]:
                if not folder.exists():
                    note(f'{cache_dir()} is full or read-only, so this work will not be kept.')
                _write(folder / entry.name, value)

    def trim(self, most_bytes: int) -> int:
        """Remove the entries unused for longest, down to a limit. Returns that limit, which is
        lower where the disk has little room."""
        with suppress(OSError):  # Another process may be at the same work.
            entries = [(path.stat(), path) for path in self._entry('').parents[1].glob('*/*')]
            total = sum(status.st_size for status, _ in entries)
            home = next(folder for folder in self._entry('').parents if folder.exists())
            most_bytes = min(most_bytes, (total + shutil.disk_usage(home).free) // 4)
            for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime):
                if total > most_bytes and _ENTRY_NAME.fullmatch(path.name):
                    path.unlink()
                    total -= status.st_size
        return most_bytes

    @contextmanager
    def relied_on(self) -> Iterator[None]:
        """For work that reads back what it writes. A temporary folder takes what the cache does
        not, until the block ends; if that fails too, ``write`` raises."""
        with tempfile.TemporaryDirectory(prefix='omdet-') as folder:
            self._spare.append(spare := Path(folder, self.kind))
            try:
                yield
            finally:
                self._spare.remove(spare)

    def _entry(self, key: Any) -> Path:
        maker = _maker(self.code, self.libraries)
        name = cache_key(self.kind, maker, [os.environ.get(n, '') for n in self.settings], key)
        return cache_dir().joinpath('computed', self.kind, maker, name)


@cache
def _maker(code: tuple[str, ...], libraries: tuple[str, ...]) -> str:
    return cache_key([*map(_source, code)], [*map(_version, libraries)])[:16]


@cache
def _source(folder: str) -> list[str]:
    # What lies in .mim is linked in a clone and copied in an install, and both must agree.
    root = _PACKAGE / folder
    files = sorted(
        path for path in root.rglob('*.py') if '.mim' not in path.relative_to(root).parts
    )
    return [xxh3_128(path.read_bytes()).hexdigest() for path in files]


@cache
def _version(library: str) -> str | None:
    """Found without importing it."""
    return next((found.version for found in distributions(name=library)), None)


def _checksum(path: Path, content: memoryview) -> bytes:
    """The name is part of it, so that no entry passes for another."""
    checksum = xxh3_128(path.name.encode())
    checksum.update(content)
    return checksum.digest()


def _write(path: Path, value: Any) -> None:
    content = io.BytesIO()
    if isinstance(value, np.ndarray):
        np.save(content, value, allow_pickle=False)
    else:
        content.write(json.dumps(value).encode())
    content.write(_checksum(path, content.getbuffer()))
    # What a power cut leaves of an entry fails its check, so there is no need to wait for the disk.
    with atomic_path(path, durable=False) as partial:
        partial.write_bytes(content.getbuffer())


def _read(path: Path) -> Any:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    if stored[-_CHECKSUM_BYTES:] != _checksum(path, memoryview(stored)[:-_CHECKSUM_BYTES]):
        return None
    with suppress(OSError):
        os.utime(path)  # It has been used.
    if stored.startswith(np.lib.format.MAGIC_PREFIX):
        return np.load(io.BytesIO(stored))
    return json.loads(stored[:-_CHECKSUM_BYTES])


@cache
def _remove_unused(own: Path, today: float) -> None:
    """Once a day for each folder that is written to. ``own`` is computed/KIND/MAKER."""
    if _read(marker := own / cache_key('removed unused entries')) == today:
        return
    for folder in own.parents[1].glob('*/*'):
        days = OTHER_CODE_DAYS if folder.parent == own.parent and folder != own else KEPT_DAYS
        with suppress(OSError):  # Another process may be at the same work.
            for path in (old := [path for path in folder.iterdir() if _is_unused(path, days)]):
                path.unlink()
            if old:
                folder.rmdir()
    with suppress(OSError):
        _write(marker, today)


def _is_unused(path: Path, days: int) -> bool:
    return (
        bool(_ENTRY_NAME.fullmatch(path.name)) and time.time() - path.stat().st_mtime > days * DAY
    )
