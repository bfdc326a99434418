"""The processes that torchrun started for one ranking. They exchange features through the cache."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

T = TypeVar('T')

# One process may wait for as long as another extracts. torchrun ends both if either dies.
PATIENCE = timedelta(days=7)


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1
    local_rank: int = 0

    @classmethod
    def of_environment(cls) -> 'Processes':
        if int(os.environ.get('WORLD_SIZE', 1)) == 1 or 'RANK' not in os.environ:
            return cls()
        rank = int(os.environ['RANK'])
        return cls(rank, int(os.environ['WORLD_SIZE']), int(os.environ.get('LOCAL_RANK', rank)))

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's part of ``items``."""
        return items[self.rank :: self.count]

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Make ``merge`` possible. A caller's own process group is used as it is."""
        if self.count == 1:
            yield
            return
        from torch import distributed

        if distributed.is_initialized():
            yield
            return
        distributed.init_process_group('gloo', timeout=PATIENCE)
        try:
            yield
        finally:
            distributed.destroy_process_group()

    def merge(self, own: dict[str, T]) -> dict[str, T]:
        """Wait for all processes, and give each the union of their dicts."""
        if self.count == 1:
            return own
        from torch import distributed

        parts: list[dict[str, T]] = [{}] * self.count
        distributed.all_gather_object(parts, own)
        return {key: value for part in parts for key, value in part.items()}
