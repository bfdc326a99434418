"""Draw labelled boxes on an image."""

import colorsys
import zlib
from collections.abc import Sequence

import numpy as np

from mmdet_omdet.formats.images.lettering import legible, lettering


def colour_of(name: str) -> tuple[int, int, int]:
    """A bright BGR colour that depends only on the name."""
    code = zlib.crc32(name.encode(errors='replace'))
    hue, saturation = (code & 0xFFFF) / 0x10000, (0.55, 0.8, 1.0)[(code >> 16) % 3]
    red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, 1))
    return blue, green, red


def draw_boxes(
    image: np.ndarray,
    boxes: np.ndarray | Sequence[Sequence[float]],
    texts: Sequence[str],
    scores: np.ndarray | Sequence[float] | None = None,
) -> np.ndarray:
    """A copy of a BGR image with boxes (x1, y1, x2, y2), each with its name and perhaps a score.

    Where two captions would cover each other, that of the higher score, or the earlier, is shown.
    """
    canvas = np.array(image, order='C')
    size = canvas.shape[1::-1]
    corners = np.nan_to_num(np.asarray(boxes, np.float64)).reshape(-1, 2, 2)
    corners = np.sort(corners.clip(0, np.subtract(size, 1)), 1).reshape(-1, 4).astype(int).tolist()
    order = range(len(corners)) if scores is None else np.argsort(-np.asarray(scores)).tolist()
    line = max(1, round(max(size) / 400))
    for i in reversed(order):
        x1, y1, x2, y2 = corners[i]
        box = canvas[y1 : y2 + 1, x1 : x2 + 1]
        box[:line] = box[-line:] = box[:, :line] = box[:, -line:] = colour_of(texts[i])
    covered = np.zeros(image.shape[:2], bool)
    for i in order:
        caption = legible(texts[i])
        caption += '' if scores is None else f' {scores[i]:.2f}'
        letters = lettering(caption, max(11, max(size) // 55))
        height, width = letters.shape
        x = max(0, min(corners[i][0], size[0] - width))
        y = corners[i][1] - height if corners[i][1] >= height else corners[i][1]
        area = np.s_[y : y + height, x : x + width]
        if caption and covered[area].mean() < 0.1:
            covered[area] = True
            _write(canvas[area], letters, colour_of(texts[i]))
    return canvas


def draw_title(
    text: str, width: int, height: int, colour: tuple[int, int, int] = (0, 0, 0)
) -> np.ndarray:
    """A strip of a BGR colour with a line of text."""
    strip = np.full((height, width, 3), colour, np.uint8)
    letters = lettering(legible(text), height * 2 // 3)
    _write(strip[max(0, height - len(letters)) // 2 :], letters, colour)
    return strip


def _write(area: np.ndarray, letters: np.ndarray, colour: tuple[int, int, int]) -> None:
    """Put black or white letters on a colour into the top left of an area, as far as they fit."""
    blue, green, red = colour
    ink = 0 if 0.299 * red + 0.587 * green + 0.114 * blue > 130 else 255
    letters = letters[: area.shape[0], : area.shape[1]]
    shades = np.linspace(colour, (ink, ink, ink), 256).round().astype(np.uint8)
    area[: letters.shape[0], : letters.shape[1]] = shades[letters]
