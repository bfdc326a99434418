"""Set a line of text in any script, with fonts that are installed with the package."""

import io
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import distribution
from itertools import groupby

import numpy as np
from PIL import Image, ImageDraw, ImageFont, features

LONGEST_TEXT = 60

# Latin, Greek, Cyrillic, Arabic and Hebrew; Chinese, Japanese and Korean; Devanagari and Thai.
_DEJAVU, _NOTO_CJK, _FIRA_GO = _OWN_FONTS = 'DejaVu', 'Noto CJK', 'FiraGO'
_SYSTEM_FONTS = ('Nirmala.ttf', 'Nirmala.ttc', 'Arial Unicode.ttf', 'FreeSerif.ttf')
# The characters of the other fonts have more strokes than fit into fewer pixels.
_LEAST_DENSE_SIZE = 14
_RIGHT_TO_LEFT = '[\u0590-\u065f\u066a-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]'
_DEVANAGARI_I = re.compile('((?:[\u0915-\u0939]\u093c?\u094d)*[\u0915-\u0939]\u093c?)\u093f')


@lru_cache(maxsize=1024)
def lettering(text: str, size: int) -> np.ndarray:
    """(height, width) uint8: how much of each pixel the letters cover."""
    runs = [
        (run, _font(name, size if name == _DEJAVU else max(size, _LEAST_DENSE_SIZE)))
        for run, name in _runs(text)
    ]
    ascent, descent = _font(_DEJAVU, size).getmetrics()
    for run, font in runs:
        _, top, _, bottom = font.getbbox(run, anchor='ls')
        ascent, descent = max(ascent, 1 - int(top)), max(descent, int(bottom))
    starts = np.cumsum([0, *(round(font.getlength(run)) for run, font in runs)]).tolist()
    canvas = Image.new('L', (starts[-1] + 4, ascent + descent))
    for (run, font), start in zip(runs, starts, strict=False):
        ImageDraw.Draw(canvas).text((2 + start, ascent), run, 255, font, anchor='ls')
    return np.asarray(canvas)


@lru_cache(maxsize=4096)
def legible(text: str) -> str:
    """One short line that the fonts can show.

    Letters that no font has are spelled in Latin ones. As that, and shortening, could make two
    names alike, a mark that depends on the whole name follows.
    """
    line = unicodedata.normalize('NFC', ' '.join(text.encode(errors='replace').decode().split()))
    shown = line if len(line) <= LONGEST_TEXT else f'{line[: LONGEST_TEXT - 7]}…'
    if not all(map(_font_with, shown)):
        from anyascii import anyascii

        shown = ''.join(char if _font_with(char) else anyascii(char) for char in shown)
    if shown != line:
        shown += f' #{zlib.crc32(line.encode()) & 0xFFFF:04x}'
    return shown


def _runs(text: str) -> list[tuple[str, str]]:
    """The parts of the text, each with the name of its font."""
    if text.isascii():
        return [(text, _DEJAVU)]
    if not features.check_feature('raqm'):
        text = _laid_out(text)
    # A change of font within a word would tear joined letters apart.
    for name in dict.fromkeys(filter(None, map(_font_with, text))):
        if all(_has(name, char) for char in text):
            return [(text, name)]
    return [(''.join(run), name or _DEJAVU) for name, run in groupby(text, _font_with)]


def _laid_out(text: str) -> str:
    """Without the system's FriBiDi, Pillow sets one letter after another from the left."""
    from arabic_reshaper import reshape

    words = f'{_RIGHT_TO_LEFT}+(?:[-_ \u200c]+{_RIGHT_TO_LEFT}+)*'
    text = re.sub(words, lambda match: reshape(match[0])[::-1], text)
    return _DEVANAGARI_I.sub('\u093f\\1', text)


@cache
def _font_with(char: str) -> str | None:
    return next((name for name in _fonts_to_try(char) if _has(name, char)), None)


def _fonts_to_try(char: str) -> Iterator[str]:
    yield from _OWN_FONTS
    script = unicodedata.name(char, '').partition(' ')[0].title()
    yield from (f'NotoSans{script}-Regular.ttf', f'Lohit-{script}.ttf', *_SYSTEM_FONTS)


@cache
def _has(name: str, char: str) -> bool:
    """A font draws the same sign for all characters that it lacks, as for this unassigned one."""
    if not (font := _probe(name)):
        return False
    drawn, lacking = ((font.getbbox(c), bytes(font.getmask(c))) for c in (char, '\U0010fffe'))
    return drawn != lacking


@cache
def _probe(name: str) -> ImageFont.FreeTypeFont | None:
    with suppress(OSError):
        return ImageFont.truetype(_file(name), 20, layout_engine=ImageFont.Layout.BASIC)
    return None


@lru_cache(maxsize=32)
def _font(name: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(_file(name), size)


def _file(name: str) -> str | io.BytesIO:
    if name == _DEJAVU:
        # Importing matplotlib would take longer than the drawing.
        file = 'matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf'
        return str(distribution('matplotlib').locate_file(file))
    if name == _NOTO_CJK:
        file = 'noto_cjk_sans_jp_regular/NotoSansCJKjp-Regular.otf'
        return str(distribution('noto-cjk-sans-jp-regular').locate_file(file))
    if name == _FIRA_GO:
        from pymupdf_fonts import myfont

        return io.BytesIO(myfont('figo'))
    return name
