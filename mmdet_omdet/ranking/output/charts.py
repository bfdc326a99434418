"""Where the marks of a scatter plot lie. The report's template draws them as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

# The plotting area inside the SVG's view box.
LEFT, RIGHT, TOP, BOTTOM = 58, 404, 14, 252


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    label: str = ''
    title: str = ''
    leads: bool = False


@dataclass(frozen=True)
class Scatter:
    """Marks and (position, text) ticks in SVG coordinates."""

    marks: list[Mark]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    x_label: str
    y_label: str


def scatter(marks: Sequence[Mark], x_label: str, y_label: str) -> Scatter:
    """Place ``marks``, which come in the units of the data."""
    place_x, x_ticks = _axis([mark.x for mark in marks], LEFT, RIGHT)
    place_y, y_ticks = _axis([mark.y for mark in marks], BOTTOM, TOP)
    placed = [Mark(place_x(m.x), place_y(m.y), m.label, m.title, m.leads) for m in marks]
    return Scatter(placed, x_ticks, y_ticks, x_label, y_label)


def track(values: list[float]) -> Callable[[float], float]:
    """Where a value lies, in per cent of a line that spans ``values``."""
    return _axis(values, 0, 100)[0]


def _axis(
    values: list[float], start: float, end: float
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    margin = 0.07 * (max(values) - min(values))
    if margin <= 1e-9 * abs(max(values)):
        margin = 0.1 * abs(max(values)) or 1
    low, high = min(values) - margin, max(values) + margin

    def place(value: float) -> float:
        return round(start + (value - low) / (high - low) * (end - start), 1)

    unit = 10 ** math.floor(math.log10((high - low) / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 6.1)
    ticks = [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return place, [(place(tick), f'{tick:g}') for tick in ticks]
