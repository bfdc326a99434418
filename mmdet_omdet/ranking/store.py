"""The ranker's part of the cache: features and results, each whole or absent, named by content."""

import hashlib
import io
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmdet_omdet.ranking.scores.laterals import Blocks
from mmdet_omdet.storage.atomic import atomic_path, write_text
from mmdet_omdet.storage.cache import cache_dir
from mmdet_omdet.version import __version__


def store_dir() -> Path:
    return cache_dir() / 'ranking'


def cache_key(*parts: Any) -> str:
    """A digest of arrays and plain data, and of the release that computes from them."""

    def of_array(array: np.ndarray) -> str:
        return hashlib.sha256(array.tobytes()).hexdigest()

    return hashlib.sha256(json.dumps([__version__, parts], default=of_array).encode()).hexdigest()


def read_cached(kind: str, key: str) -> Any:
    """What ``write_cached`` stored, or None."""
    try:
        return json.loads((store_dir() / kind / f'{key}.json').read_bytes())
    except (FileNotFoundError, ValueError):
        return None


def write_cached(kind: str, key: str, value: Any) -> None:
    write_text(store_dir() / kind / f'{key}.json', json.dumps(value, allow_nan=False))


def features_path(fingerprint: str, shard_key: str) -> Path:
    return store_dir() / 'features' / fingerprint[:32] / f'{shard_key[:32]}.npy'


def points_path(fingerprint: str, key: str) -> Path:
    return features_path(fingerprint, key).with_suffix('.npz')


def write_features(path: Path, features: np.ndarray) -> None:
    _write_arrays(path, np.save, features)


def write_points(path: Path, maps: Sequence[np.ndarray]) -> None:
    """What the head score needs of each map."""
    _write_arrays(path, np.savez, *maps)


def read_points(paths: Sequence[Path]) -> list[Blocks]:
    """For each of those arrays, a walk over its values in these files."""

    def blocks(name: str) -> Iterator[np.ndarray]:
        for path in paths:
            with np.load(path) as maps:
                yield maps[name]

    with np.load(paths[0]) as first:
        return [partial(blocks, name) for name in first.files]


def _write_arrays(path: Path, save: Callable[..., None], *arrays: np.ndarray) -> None:
    # Writing to a file itself, numpy reports a full disk only as a count of items.
    content = io.BytesIO()
    save(content, *arrays)
    with atomic_path(path) as unfinished:
        unfinished.write_bytes(content.getbuffer())


class StoredFeatures:
    """Several files of features as one matrix. Only the rows asked for are in memory."""

    def __init__(self, paths: Sequence[Path], counts: Sequence[int]) -> None:
        self._paths = paths
        self._starts = np.cumsum([0, *counts])
        self.shape = (int(self._starts[-1]), self._open(0).shape[1])

    def __getitem__(self, rows: slice) -> np.ndarray:
        first = int(np.searchsorted(self._starts, rows.start, side='right')) - 1
        stop = int(np.searchsorted(self._starts, rows.stop))
        # Each piece is copied at once: a mapped file holds a descriptor, and there may be hundreds.
        pieces = [
            np.array(self._open(index)[max(rows.start - start, 0) : rows.stop - start])
            for index, start in zip(range(first, stop), self._starts[first:], strict=False)
        ]
        return np.concatenate(pieces)

    def _open(self, index: int) -> np.ndarray:
        return np.load(self._paths[index], mmap_mode='r')
