"""Convolution, bias, residual sum and ReLU as one step, for inference on channels-last maps."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

# These are the oneDNN kernels that torch.compile emits. Under torch 2.1 they have hung.
_HAS_FUSED_KERNELS = torch.__version__ >= '2.6' and torch.backends.mkldnn.is_available()


@dataclass(frozen=True)
class Geometry:
    """How a kernel moves over its input."""

    stride: tuple[int, ...] = (1, 1)
    padding: tuple[int, ...] = (0, 0)
    dilation: tuple[int, ...] = (1, 1)
    groups: int = 1


class FusedConv:
    """``relu(conv(maps) + residual)``, on the device and in the type of ``weight``."""

    def __init__(self, weight: Tensor, bias: Tensor, geometry: Geometry, relu: bool) -> None:
        # Not packed ahead: the packing depends on the image size, and a wrong one is 4x slower.
        self.weight = weight.contiguous(memory_format=torch.channels_last)
        self.bias, self.geometry, self.relu = bias, geometry, relu
        self.is_fused = _is_fusable(weight)

    def __call__(self, maps: Tensor, residual: Tensor | None = None) -> Tensor:
        """The result may overwrite ``residual``: fresh memory costs more than a 1x1 kernel."""
        if self.is_fused:
            return self._onednn(maps, residual)
        shape = self.geometry
        maps = F.conv2d(
            maps, self.weight, self.bias, shape.stride, shape.padding, shape.dilation, shape.groups
        )
        if residual is not None:
            maps += residual
        return maps.relu_() if self.relu else maps

    def _onednn(self, maps: Tensor, residual: Tensor | None) -> Tensor:
        shape = self.geometry
        arguments = (
            maps,
            self.weight,
            self.bias,
            shape.padding,
            shape.stride,
            shape.dilation,
            shape.groups,
        )
        if residual is None:
            return torch.ops.mkldnn._convolution_pointwise(
                *arguments, 'relu' if self.relu else 'none', [], ''
            )
        return torch.ops.mkldnn._convolution_pointwise_.binary(
            residual, *arguments, 'add', None, 'relu' if self.relu else None, [], ''
        )


def _is_fusable(weight: Tensor) -> bool:
    if not _HAS_FUSED_KERNELS or weight.device.type != 'cpu':
        return False
    if weight.dtype == torch.bfloat16:
        return torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return weight.dtype == torch.float32
