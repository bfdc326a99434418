"""Features pass from the models to the scores through the cache, a shard at a time."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.ranking.scores.laterals import Blocks
from mmdet_omdet.storage.cache import Cache, cache_dir

CACHE = Cache('ranking', code=('ranking', 'models', 'zoo', 'formats', 'ops', 'storage'))


def read_back(key: Any) -> Any:
    """An entry that this run has written or found intact."""
    if (value := CACHE.read(key)) is None:
        raise UserError(
            f'features that this run stored are missing from {cache_dir()}. Repeat the command to '
            'compute them again; several processes need one OMDET_CACHE that all can write to'
        )
    return value


def write_maps(key: Any, maps: Sequence[np.ndarray]) -> None:
    """An array for each of a model's maps. They are read one at a time, so each is an entry."""
    for index, values in enumerate(maps):
        CACHE.write((key, index), values)
    CACHE.write(key, len(maps))


def has_maps(key: Any) -> bool:
    count = CACHE.read(key) or 0
    return count > 0 and all(CACHE.read((key, index)) is not None for index in range(count))


def read_maps(keys: Sequence[Any]) -> list[Blocks]:
    """For each map, a walk over its arrays under these keys."""

    def blocks(index: int) -> Iterator[np.ndarray]:
        return (read_back((key, index)) for key in keys)

    return [partial(blocks, index) for index in range(read_back(keys[0]))]


class StoredFeatures:
    """The features of several shards as one matrix. Only the shards asked for are in memory."""

    def __init__(self, keys: Sequence[Any], counts: Sequence[int]) -> None:
        # One block of rows mostly ends in the shard where the next begins.
        self._shard = lru_cache(1)(lambda index: read_back(keys[index]))
        self._starts = np.cumsum([0, *counts])
        self.shape = (int(self._starts[-1]), self._shard(0).shape[1])

    def __getitem__(self, rows: slice) -> np.ndarray:
        first = int(np.searchsorted(self._starts, rows.start, side='right')) - 1
        stop = int(np.searchsorted(self._starts, rows.stop))
        pieces = [
            self._shard(index)[max(rows.start - start, 0) : rows.stop - start]
            for index, start in zip(range(first, stop), self._starts[first:], strict=False)
        ]
        return np.concatenate(pieces)
