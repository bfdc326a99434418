"""A read-only list that a loader's workers share."""

import pickle
from collections.abc import Iterable
from typing import Any

import numpy as np


class PackedList:
    """Any number of items in two arrays.

    Reading a Python object writes its reference count, which makes a forked worker copy that page
    of memory. Arrays stay shared. mmengine's own packing runs the garbage collector for every
    data set, which takes half a minute for a hundred of them.
    """

    def __init__(self, items: Iterable[Any]) -> None:
        packed = [pickle.dumps(item) for item in items]
        self._bytes = np.frombuffer(b''.join(packed), np.uint8)
        self._bounds = np.cumsum([0, *map(len, packed)])

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> Any:
        index = range(len(self))[index]
        return pickle.loads(self._bytes[self._bounds[index] : self._bounds[index + 1]].data)
