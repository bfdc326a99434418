"""Digests of many image files, each read once for as long as it does not change."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from mmdet_omdet.progress import progress
from mmdet_omdet.ranking.store import cache_key, read_cached, write_cached
from mmdet_omdet.weights.digest import read_digest

# File times advance in ticks, of two seconds on FAT. A newer file could change unnoticed.
SETTLED_SECONDS = 2


def image_digests(paths: Sequence[str]) -> list[str]:
    """The SHA-256 of each file's content."""
    key = cache_key(str(Path(paths[0]).parent))
    known: dict[str, list] = read_cached('images', key) or {}
    digests, learnt = [], False
    for path in progress(paths, 'Checking images', unit='image'):
        status = os.stat(path)  # noqa: PTH116  (making a Path takes longer than this call)
        identity = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        if path in known and known[path][:-1] == identity:
            digests.append(known[path][-1])
            continue
        settled = time.time() - status.st_ctime > SETTLED_SECONDS
        digests.append(read_digest(Path(path)))
        if settled:
            known[path], learnt = [*identity, digests[-1]], True
    if learnt:
        write_cached('images', key, known)
    return digests
