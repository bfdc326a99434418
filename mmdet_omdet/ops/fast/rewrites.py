"""The one place where the rewrites are applied to a network."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from mmdet_omdet.ops.fast.batch_norm import fold_traced_pairs
from mmdet_omdet.ops.fast.deform_conv import sample_by_rows
from mmdet_omdet.ops.fast.low_precision import cast_layers, keep_maps_narrow
from mmdet_omdet.ops.fast.packed_linear import pack_linear_layers
from mmdet_omdet.ops.fast.pooled_fpn import pool_before_fpns
from mmdet_omdet.ops.fast.resnet import fold_resnets, fuse_with_cudnn
from mmdet_omdet.ops.fast.shared_stages import share_stages
from mmdet_omdet.ops.fast.switch import is_fast
from mmdet_omdet.ops.fast.winograd_layer import use_winograd


@dataclass(frozen=True)
class Prediction:
    """The network lies on its device, and will only predict, under autocast to ``dtype``.

    Attributes:
        map_makers: The parts whose large maps should stay in that type, such as a backbone.
    """

    dtype: torch.dtype
    map_makers: Sequence[nn.Module] = ()


@dataclass(frozen=True)
class Extraction:
    """The network lies on the CPU, and will be one of several that describe the same images.

    Attributes:
        example: Runs it on a small image, and gives its maps.
        watched: The modules whose outputs are read by hooks.
    """

    device: torch.device
    dtype: torch.dtype
    example: Callable[[], Sequence[Tensor]]
    watched: Collection[nn.Module] = ()


@torch.no_grad()
def accelerate(network: nn.Module, job: Prediction | Extraction | None = None) -> None:
    """Rewrite any ``network`` in place; what no rewrite knows stays as it is.

    Without a ``job`` its weights are left alone, and it can still be trained and saved.
    """
    if not is_fast():
        return
    if job is not None:
        watched = job.watched if isinstance(job, Extraction) else ()
        sample_by_rows(network)
        fold_resnets(network, watched)
        if isinstance(job, Extraction):
            fold_traced_pairs(network, job.example, watched)
            # A GPU computes the whole pyramid sooner than it launches many small kernels instead.
            if job.device.type == 'cpu':
                pool_before_fpns(network)
            share_stages(network, job.dtype)
            cast_layers(network, job.dtype)
            # In the CUDA graph of a prediction, cuDNN's fused kernels showed no gain.
            fuse_with_cudnn(network.to(job.device), watched)
        elif job.dtype != torch.float32:
            cast_layers(network, job.dtype)
            for part in job.map_makers:
                keep_maps_narrow(part, job.dtype)
        pack_linear_layers(network)
    use_winograd(network)
