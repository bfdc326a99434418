"""Run a frozen network once for each image, however many epochs and seeds come back to it."""

import math
import statistics
import time
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from mmdet_omdet.ops.precision import fast_dtype
from mmdet_omdet.storage.cache import Cache, cache_key

MAX_BYTES, MAX_DISK_BYTES = 2 * 2**30, 8 * 2**30
_STORED = Cache('frozen_maps', code=('zoo', 'models', 'ops'))
Network = Callable[[Tensor], Sequence[Tensor]]


class MapMemo:
    """The maps of one frozen network on a CPU. A GPU computes them sooner than it looks them up."""

    def __init__(self) -> None:
        self.network: Hashable = None
        self._maps: dict[str, list[Tensor]] = {}
        self._bytes = 0

    def __deepcopy__(self, _: dict) -> 'MapMemo':
        """A copy of a model shares its memo."""
        return self

    def serve(self, network: Hashable) -> None:
        """Name the network that all further calls are for, or ``None`` to remember nothing."""
        if network != self.network:
            self.network, self._maps, self._bytes = network, {}, 0

    def __call__(self, network: Network, images: Tensor) -> Sequence[Tensor]:
        """``network(images)``."""
        if self.network is None or not images.is_cpu:
            return network(images)
        maps = [self.of(network, image) for image in images.split(1)]
        return [torch.cat(level) for level in zip(*maps, strict=True)]

    def of(self, network: Network, image: Tensor) -> list[Tensor]:
        """``network(image)``, for one image on the CPU."""
        key = cache_key(image.numpy())
        if key in self._maps:
            return self._maps[key]
        maps = self._fetch(network, image, key)
        self._bytes += sum(level.nbytes for level in maps)
        if self._bytes <= MAX_BYTES:
            self._maps[key] = maps
        return maps

    def _fetch(self, network: Network, image: Tensor, key: str) -> list[Tensor]:
        return [level.contiguous(memory_format=torch.channels_last) for level in network(image)]


class SpillingMemo(MapMemo):
    """Also keeps the maps on disk, for images beyond the memory's limit and for later runs.

    Attributes:
        seconds_per_image: What the network took; endless until that is known.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        weights = [tensor.numpy() for tensor in network.state_dict().values()]
        self.serve(cache_key(weights, str(fast_dtype('cpu'))))
        self.seconds_per_image: float = _STORED.read(self.network) or math.inf
        self._times: list[float] = []
        self._room = _STORED.trim(MAX_DISK_BYTES)
        self._used: set[str] = set()

    def close(self) -> None:
        """Bring the disk's share back under its limit."""
        _STORED.trim(MAX_DISK_BYTES)

    def _fetch(self, network: Network, image: Tensor, key: str) -> list[Tensor]:
        if (stored := _STORED.read((self.network, key))) is not None:
            by_index = safetensors.torch.load(stored.tobytes())
            maps = [by_index[str(index)] for index in range(len(by_index))]
        else:
            maps = self._timed(network, image)
        if key not in self._used:
            self._used.add(key)
            self._room -= sum(level.nbytes for level in maps)
        if stored is None and self._room > 0:
            content = safetensors.torch.save({str(i): level for i, level in enumerate(maps)})
            _STORED.write((self.network, key), np.frombuffer(content, np.uint8))
        return maps

    def _timed(self, network: Network, image: Tensor) -> list[Tensor]:
        start = time.monotonic()
        maps = [level.contiguous() for level in network(image)]
        self._times.append(time.monotonic() - start)
        self.seconds_per_image = statistics.median(self._times[-100:])
        _STORED.write(self.network, self.seconds_per_image)
        return maps


# One for the process, since every run builds its model anew.
MEMO = MapMemo()
