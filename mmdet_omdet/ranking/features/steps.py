"""The pieces that an extractor's forward pass is cut into, so that models can share some."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Step:
    """From the maps so far to the next ones, leaving those it is given unchanged.

    Attributes:
        key: Equal for steps that compute the same function; ``None`` where that is not known.
    """

    run: Callable[[list[Tensor]], list[Tensor]]
    key: str | None = None
