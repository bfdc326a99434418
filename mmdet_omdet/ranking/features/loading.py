"""From an entry of a zoo to its extractor."""

from functools import partial

import torch
from torch import nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.ops.fast.batch_norm import is_batch_norm
from mmdet_omdet.ops.fast.rewrites import Extraction, accelerate
from mmdet_omdet.ops.precision import fast_dtype
from mmdet_omdet.ranking.features.extractor import Extractor
from mmdet_omdet.zoo.building import quietly
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.loading import load_network
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.probe import probe


@torch.no_grad()
def load_extractor(
    entry: ZooEntry, device: torch.device | str, dtype: torch.dtype | None = None
) -> Extractor:
    """Fetch, build and speed up a model, or raise ``UserError`` with the reason why not."""
    device = torch.device(device)
    dtype = dtype or fast_dtype(device)
    with quietly():
        network = load_network(entry)
        seen = probe(network)
        if not all(level.isfinite().all() for level in seen.maps):
            raise UserError('Its features are not finite. Did its training diverge?')
        dtype = torch.float32 if _is_mobile(network) else dtype
        extractor = Extractor(network, seen, device, dtype, entry.stride)
        example = partial(network, seen.pixels)
        accelerate(extractor, Extraction(device, dtype, example, extractor.taps))
        return extractor.to(device)


def _is_mobile(network: Network) -> bool:
    """Depthwise kernels with BatchNorm: bfloat16 moves such a network's scores by up to a quarter
    of their intervals, and makes it no faster on a CPU."""
    layers = list(network.parts.modules())
    return any(map(is_batch_norm, layers)) and any(
        isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels > 1 for layer in layers
    )
