"""Know a file again by its content, wherever it lies and whatever it is called."""

import hashlib
import os
from collections.abc import Sequence
from itertools import chain

import numpy as np

from mmdet_omdet.formats.threads import in_threads
from mmdet_omdet.storage.file_memo import remembered

# In these, any change of the picture shows in the length or in all that follows it.
COMPRESSED = (b'\xff\xd8', b'\x89PNG')
# How many evenly spaced blocks are read, and their length. Raw pixels may be black for the most.
FEW_BLOCKS, MANY_BLOCKS = (3, 4096), (256, 16384)
FILES_AT_ONCE = 256


def fingerprint(path: str) -> int:
    """64 bits from the file's length and some blocks of it; if it is unreadable, from its path."""
    try:
        with open(path, 'rb', buffering=0) as file:  # noqa: PTH123  (a Path costs a third more)
            size = os.fstat(file.fileno()).st_size
            count, length = FEW_BLOCKS if file.read(4).startswith(COMPRESSED) else MANY_BLOCKS
            if size <= count * length:
                count, length = 1, size
            blocks = [size.to_bytes(8, 'little')]
            for index in range(count):
                file.seek((size - length) * index // max(count - 1, 1))
                blocks.append(file.read(length))
    except OSError:
        blocks = [os.fsencode(path)]
    return short_hash(*blocks)


def fingerprints(paths: Sequence[str]) -> np.ndarray:
    """(n,) int64. A job asks several times, and a file is read only once until it changes."""
    return np.array(remembered('fingerprints', paths, _read), np.int64)


def _read(paths: list[str]) -> list[int]:
    lots = [paths[i : i + FILES_AT_ONCE] for i in range(0, len(paths), FILES_AT_ONCE)]
    found = in_threads(lambda lot: list(map(fingerprint, lot)), lots, 'Recognising images')
    return list(chain.from_iterable(found))


def short_hash(*parts: bytes) -> int:
    """A number that fits int64."""
    return int.from_bytes(hashlib.sha256(b''.join(parts)).digest()[:8], 'little', signed=True)
