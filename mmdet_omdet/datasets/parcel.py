"""Send a batch from a loader's worker in one piece of shared memory.

torch gives each tensor a piece of its own, and the training process fetches each through a new
connection. A detection sample has five tensors, so that takes longer than the rest of receiving.
"""

import io
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.dataset import pseudo_collate
from torch import Tensor
from torch.utils.data import get_worker_info

_ALIGNMENT = 64


def collate_parcel(samples: Sequence[Any]) -> Any:
    """What arrives in the training process is the result of mmengine's ``pseudo_collate``."""
    batch = pseudo_collate(samples)
    return _Parcel(batch) if get_worker_info() else batch


class _Parcel(pickle.Pickler):
    """A pickled batch, with a place in the shared memory where each tensor was."""

    def __init__(self, batch: Any) -> None:
        self._stream = io.BytesIO()
        self._arrays: list[tuple[tuple, np.ndarray]] = []
        self._size = _ALIGNMENT  # never empty
        super().__init__(self._stream)
        self.dump(batch)

    def persistent_id(self, item: object) -> tuple | None:
        if type(item) is not Tensor or item.dtype == torch.bfloat16:  # numpy lacks that type
            return None
        array = item.numpy()
        place = array.shape, array.dtype.str, self._size
        self._arrays.append((place, array))
        self._size += array.nbytes + -array.nbytes % _ALIGNMENT
        return place

    def __reduce__(self) -> tuple:
        """The queue's own thread calls this, so the worker goes on decoding during the copy."""
        storage = torch.UntypedStorage._new_shared(self._size)
        memory = torch.empty(0, dtype=torch.uint8).set_(storage)
        for place, array in self._arrays:
            _view(memory, *place)[...] = array
        return _unpack, (self._stream.getvalue(), memory)


class _Unpacker(pickle.Unpickler):
    memory: Tensor

    def persistent_load(self, place: tuple) -> Tensor:
        return torch.from_numpy(_view(self.memory, *place))


def _unpack(pickled: bytes, memory: Tensor) -> Any:
    unpacker = _Unpacker(io.BytesIO(pickled))
    unpacker.memory = memory
    return unpacker.load()


def _view(memory: Tensor, shape: tuple[int, ...], dtype: str, offset: int) -> np.ndarray:
    return np.ndarray(shape, dtype, memory.numpy(), offset)
