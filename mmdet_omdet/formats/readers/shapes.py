"""The upright box around a shape that a labelling tool drew."""

import math
from collections.abc import Sequence

Corners = tuple[float, float, float, float]


def around_points(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    return min(xs), min(ys), max(xs), max(ys)


def around_turned(box: Sequence[float], radians: float) -> Corners:
    """Around the box x1, y1, x2, y2 once it is turned about its centre, in either direction."""
    x1, y1, x2, y2 = box
    cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
    width, height = abs(x2 - x1), abs(y2 - y1)
    size = width * cos + height * sin, width * sin + height * cos
    return centred((x1 + x2) / 2, (y1 + y2) / 2, *size)


def centred(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
