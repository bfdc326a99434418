"""Many strings in two arrays."""

from collections.abc import Sequence

import numpy as np


class PackedNames:
    """Grounding data has a million phrases, and reading a Python string writes to its page of
    memory, which makes a loader's workers copy it. Arrays stay shared."""

    def __init__(self, names: Sequence[str]) -> None:
        encoded = [name.encode() for name in names]
        self._bytes = np.frombuffer(b''.join(encoded), np.uint8)
        self._bounds = np.cumsum([0, *map(len, encoded)])

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> str:
        return self._bytes[self._bounds[index] : self._bounds[index + 1]].tobytes().decode()
