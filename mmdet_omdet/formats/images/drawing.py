"""Draw labelled boxes on an image."""

import colorsys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.metadata import distribution

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_LONGEST_TEXT = 60
# DejaVu, which comes with matplotlib, lacks the scripts from here on. These system fonts have them.
_FIRST_EAST_ASIAN = '\u2e80'
_EAST_ASIAN_FONTS = ('NotoSansCJK-Regular.ttc', 'wqy-microhei.ttc', 'msyh.ttc', 'Arial Unicode.ttf')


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
        caption = _one_line(texts[i])
        caption += '' if scores is None else f' {scores[i]:.2f}'
        font = _font_for(caption, max(11, max(size) // 55))
        width, height = round(font.getlength(caption)) + 4, sum(font.getmetrics())
        x = max(0, min(corners[i][0], size[0] - width))
        y = corners[i][1] - height if corners[i][1] >= height else corners[i][1]
        area = np.s_[y : y + height, x : x + width]
        if caption and covered[area].mean() < 0.1:
            covered[area] = True
            _write(canvas[area], caption, font, colour_of(texts[i]))
    return canvas


def _write(
    area: np.ndarray, text: str, font: ImageFont.FreeTypeFont, colour: tuple[int, int, int]
) -> None:
    """Fill a part of an image with text on a colour. Pillow would copy the whole image twice."""
    blue, green, red = colour
    is_light = 0.299 * red + 0.587 * green + 0.114 * blue > 130
    # Pillow takes the channels for RGB, which does no harm: the colours are BGR too.
    strip = Image.new('RGB', area.shape[1::-1], colour)
    ImageDraw.Draw(strip).text((2, 0), text, 'black' if is_light else 'white', font)
    area[:] = np.asarray(strip)


def draw_title(text: str, width: int, height: int) -> np.ndarray:
    """A black strip with a line of white text."""
    canvas, line = Image.new('RGB', (width, height)), _one_line(text)
    ImageDraw.Draw(canvas).text((2, 2), line, 'white', _font_for(line, height * 2 // 3))
    return np.array(canvas)


def _one_line(text: str) -> str:
    return ' '.join(text.encode(errors='replace').decode().split())[:_LONGEST_TEXT]


def _font_for(text: str, size: int) -> ImageFont.FreeTypeFont:
    return _font(size, max(text, default='') >= _FIRST_EAST_ASIAN)


@lru_cache(maxsize=32)
def _font(size: int, is_east_asian: bool) -> ImageFont.FreeTypeFont:
    for name in _EAST_ASIAN_FONTS if is_east_asian else ():
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    # Importing matplotlib would take longer than the drawing.
    matplotlib = distribution('matplotlib')
    file = matplotlib.locate_file('matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf')
    return ImageFont.truetype(str(file), size)
