"""Take maps from the inside of a model, and skip the rest of it."""

from collections.abc import Sequence
from contextlib import suppress

from torch import Tensor, nn


class _Done(Exception):
    """Unwinds the model's forward pass."""


class EarlyExit(nn.Module):
    """Runs ``model`` until each of the modules ``taps`` has returned, and gives their outputs."""

    def __init__(self, model: nn.Module, taps: Sequence[nn.Module]) -> None:
        super().__init__()
        self.model, self.taps = model, list(taps)

    def forward(self, pixels: Tensor) -> list[Tensor]:
        outputs: dict[nn.Module, Tensor] = {}

        def keep(module: nn.Module, inputs: object, output: Tensor) -> None:
            outputs[module] = output
            if len(outputs) == len(self.taps):
                raise _Done

        hooks = [tap.register_forward_hook(keep) for tap in self.taps]
        try:
            with suppress(_Done):
                self.model(pixels)
        finally:
            for hook in hooks:
                hook.remove()
        return [outputs[tap] for tap in self.taps]
