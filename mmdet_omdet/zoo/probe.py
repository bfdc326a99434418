"""Learn a network's shape and cost from one pass over a small image."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from mmdet_omdet.zoo.network import Network

# Nearly every network takes the first size. SSD's unpadded layers need the second.
_SIZES = (128, 512)


@dataclass
class Probe:
    """What happened to one image.

    Attributes:
        calls: Each call of a module in the order of returning, with its first input and output.
    """

    pixels: Tensor
    maps: list[Tensor] = field(default_factory=list)
    calls: list[tuple[nn.Module, Any, Any]] = field(default_factory=list)

    @property
    def strides(self) -> list[int]:
        return [round(self.pixels.shape[2] / level.shape[2]) for level in self.maps]

    @property
    def parameter_count(self) -> int:
        """The weights of the modules that ran."""
        used = {weight for module, _, _ in self.calls for weight in module.parameters(False)}
        return sum(weight.numel() for weight in used)

    @property
    def flops_per_pixel(self) -> float:
        """Two for each multiply-add in convolutions and linear layers."""
        products = sum(
            output.numel() * module.weight[0].numel()  # type: ignore[index]
            for module, _, output in self.calls
            if isinstance(module, nn.Linear) or hasattr(module, 'groups') and _has_kernel(module)
        )
        return 2 * products / self.pixels[0, 0].numel()


def probe(network: Network) -> Probe:
    """Run ``network`` on seeded noise and watch every module."""
    try:
        return _run(network, _SIZES[0])
    except RuntimeError:
        return _run(network, _SIZES[1])


def _run(network: Network, size: int) -> Probe:
    noise = torch.randint(256, (1, 3, size, size), generator=torch.Generator().manual_seed(0))
    result = Probe(network.normalisation(noise).contiguous())

    def record(module: nn.Module, inputs: tuple[Any, ...], output: object) -> None:
        result.calls.append((module, inputs[0] if inputs else None, output))

    hooks = [module.register_forward_hook(record) for module in network.parts.modules()]
    try:
        result.maps = network(result.pixels)
    finally:
        for hook in hooks:
            hook.remove()
    return result


def _has_kernel(module: nn.Module) -> bool:
    weight = getattr(module, 'weight', None)
    return isinstance(weight, Tensor) and weight.dim() == 4
