"""Write a file so that it is either whole or absent."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden temporary path, which replaces ``path`` if the block ends without an error.

    It keeps the suffix, for writers that choose a format by it. ``durable`` waits until the
    content is on the disk.
    """
    partial = path.with_name(f'.partial-{uuid.uuid4().hex}{path.suffix}')
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with explaining_full_disk(path):
            yield partial
            if durable:
                with partial.open('rb+') as file:
                    os.fsync(file.fileno())
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    """Give the system's error for a full disk the file's name and a remedy."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OSError(
            f'No space left for {path}. Free some on that disk, or use a folder on another.'
        ) from error


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with atomic_path(path) as partial:
        partial.write_text(text, encoding='utf-8')
