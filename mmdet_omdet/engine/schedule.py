"""The learning rate as a function of how far a run is."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """A schedule in fractions of the run, so that it fits any number of steps or minutes.

    Attributes:
        warmup: The rate rises linearly until here.
        decay_at: The rate drops to a tenth at each of these.
        linear_from: The rate falls linearly from here to zero at the end.
    """

    warmup: float = 0.05
    decay_at: Sequence[float] = (0.7, 0.9)
    linear_from: float | None = None

    def factor(self, done: float) -> float:
        """The multiple of the base rate when the fraction ``done`` of the run is over."""
        factor = 0.1 ** sum(done >= point for point in self.decay_at)
        if done < self.warmup:
            factor *= max(done / self.warmup, 0.01)
        if self.linear_from is not None and done > self.linear_from:
            factor *= (1 - done) / (1 - self.linear_from)
        return factor
