"""Run a frozen network once for each image, however many epochs and seeds come back to it."""

import hashlib
from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

MAX_BYTES = 2 * 2**30
Network = Callable[[Tensor], Sequence[Tensor]]


class MapMemo:
    """The maps of one frozen network on a CPU. A GPU computes them sooner than it looks them up."""

    def __init__(self) -> None:
        self.network: Hashable = None
        self._maps: dict[tuple, list[Tensor]] = {}
        self._bytes = 0

    def serve(self, network: Hashable) -> None:
        """Name the network that all further calls are for, or ``None`` to remember nothing."""
        if network != self.network:
            self.network, self._maps, self._bytes = network, {}, 0

    def __call__(self, network: Network, images: Tensor) -> Sequence[Tensor]:
        """``network(images)``."""
        if self.network is None or not images.is_cpu:
            return network(images)
        maps = [self._of(network, image) for image in images.split(1)]
        return [torch.cat(level) for level in zip(*maps, strict=True)]

    def _of(self, network: Network, image: Tensor) -> list[Tensor]:
        key = (image.shape, hashlib.sha256(image.numpy().tobytes()).digest())
        if key in self._maps:
            return self._maps[key]
        maps = [level.contiguous(memory_format=torch.channels_last) for level in network(image)]
        self._bytes += sum(level.nbytes for level in maps)
        if self._bytes <= MAX_BYTES:
            self._maps[key] = maps
        return maps


# One for the process, since every run builds its model anew.
MEMO = MapMemo()
