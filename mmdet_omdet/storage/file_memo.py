"""Remember something about each of many files, for as long as the file does not change."""

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mmdet_omdet.storage.cache import IMAGE_LIBRARIES, Cache

# File times advance in ticks, of two seconds on FAT. A newer file could change unnoticed.
SETTLED_SECONDS = 2


def remembered(
    kind: str,
    paths: Sequence[str],
    compute: Callable[[list[str]], list[Any]],
    is_lasting: Callable[[Any], bool] = bool,
) -> list[Any]:
    """``compute(paths)``, which is given only the new and changed files.

    Results come back from the cache as JSON has them, and only those for which ``is_lasting``.
    """
    if not paths:
        return []
    cache, folder = Cache(kind, libraries=IMAGE_LIBRARIES, settings=()), Path(paths[0]).parent
    known = cache.read(folder) or {}
    identities = {path: _identity(path) for path in paths}
    results = {
        path: known[path][1]
        for path, identity in identities.items()
        if path in known and known[path][0] == identity
    }
    new = [path for path in identities if path not in results]
    results.update(zip(new, compute(new), strict=True))
    if lasting := [path for path in new if identities[path] and is_lasting(results[path])]:
        known.update({path: [identities[path], results[path]] for path in lasting})
        cache.write(folder, known)
    return [results[path] for path in paths]


def _identity(path: str) -> list[int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116  (making a Path takes longer than this call)
    except OSError:
        return None
    if time.time() - status.st_ctime <= SETTLED_SECONDS:
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
