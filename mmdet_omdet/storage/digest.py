"""SHA-256 of large files, read once for as long as they do not change."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from mmdet_omdet.storage.atomic import write_text
from mmdet_omdet.storage.cache import cache_dir

# File times advance in ticks, so a write just after another may leave them as they were.
_CLOCK_TICK = 0.02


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
    status = path.stat()
    identity = (path.resolve(), status.st_ino, status.st_size, status.st_mtime, status.st_ctime)
    memo = cache_dir() / 'digests' / text_digest(repr(identity))
    if memo.is_file():
        return memo.read_text(encoding='utf-8')
    if time.time() - status.st_ctime < _CLOCK_TICK:
        time.sleep(_CLOCK_TICK)
    digest = read_digest(path)
    with suppress(OSError):  # A cache that is full or read-only costs only time.
        write_text(memo, digest)
    return digest
