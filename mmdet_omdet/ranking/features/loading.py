"""From an entry of a zoo to its extractor."""

import torch

from mmdet_omdet.ops.precision import fast_dtype
from mmdet_omdet.ranking.features.acceleration import accelerate
from mmdet_omdet.ranking.features.extractor import Extractor
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.loading import load_network, quietly


def load_extractor(
    entry: ZooEntry, device: torch.device | str, dtype: torch.dtype | None = None
) -> Extractor:
    """Fetch, build and speed up a model, or raise ``UserError`` with the reason why not."""
    device = torch.device(device)
    dtype = dtype or fast_dtype(device)
    with quietly():
        return accelerate(load_network(entry), device, dtype, entry.stride)
