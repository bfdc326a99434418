"""How a model wants its pixels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Sizes = Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Normalisation:
    """``(pixels - mean) / std`` on the scale 0 to 255, in the model's own channel order."""

    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    is_rgb: bool = False
    pad_value: float = 0.0

    @classmethod
    def from_mmdet(cls, preprocessor: Mapping[str, Any]) -> 'Normalisation':
        """From the config of a ``DetDataPreprocessor``, which is handed BGR images."""
        return cls(
            _per_channel(preprocessor.get('mean') or cls.mean),
            _per_channel(preprocessor.get('std') or cls.std),
            bool(preprocessor.get('bgr_to_rgb') or preprocessor.get('rgb_to_bgr')),
            float(preprocessor.get('pad_value', 0)),
        )

    @classmethod
    def from_hub(
        cls, mean: Sequence[float], std: Sequence[float], scale: float = 255
    ) -> 'Normalisation':
        """From statistics of RGB pixels that were divided by ``scale``."""
        return cls(_per_channel(mean, scale), _per_channel(std, scale), is_rgb=True)

    def __call__(self, images: Tensor, sizes: Sizes | None = None) -> Tensor:
        """(B, 3, H, W) BGR bytes as channels-last float32, padded beyond ``sizes``."""
        pixels = (images.flip(1) if self.is_rgb else images).to(torch.float32, copy=True)
        pixels -= pixels.new_tensor(self.mean)[:, None, None]
        pixels /= pixels.new_tensor(self.std)[:, None, None]
        for index, (height, width) in enumerate(() if sizes is None else sizes):
            pixels[index, :, height:] = self.pad_value
            pixels[index, :, :, width:] = self.pad_value
        return pixels.contiguous(memory_format=torch.channels_last)


def _per_channel(values: Sequence[float], scale: float = 1) -> tuple[float, ...]:
    return tuple(float(value) * scale for value in values) * (3 // len(values))
