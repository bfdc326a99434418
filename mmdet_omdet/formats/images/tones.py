"""Bring deep, transparent or partly missing pixels to the 8-bit BGR that a model takes."""

from dataclasses import dataclass

import cv2
import numpy as np

# Where no tag names the no-data value, it is mostly one of these, or the largest float.
_USUAL_NO_DATA = (-9999, -32767, -32768, -99999)
_HUGE = 1e30


@dataclass
class Decoded:
    """An image as its file holds it.

    Attributes:
        pixels: Grey or BGR, at their own depth.
        orientation: The EXIF orientation that is yet to be applied.
        alpha: (H, W) opacity, from 0 to 1 or to the top of its integer type.
        missing: Like ``pixels``; True at no-data values.
        remark: A sentence on which of the file's bands or pages these are.
    """

    pixels: np.ndarray
    orientation: int = 1
    is_damaged: bool = False
    alpha: np.ndarray | None = None
    missing: np.ndarray | None = None
    remark: str = ''


def as_bgr(pixels: np.ndarray) -> np.ndarray:
    """A uint8 array of grey, BGR or BGRA pixels as BGR, as it would come from a PNG file."""
    return to_bgr(with_alpha(pixels))


def with_alpha(pixels: np.ndarray, orientation: int = 1) -> Decoded:
    """Grey, BGR or BGRA pixels."""
    if pixels.shape[2:] != (4,):
        return Decoded(pixels, orientation)
    return Decoded(cv2.cvtColor(pixels, cv2.COLOR_BGRA2BGR), orientation, alpha=pixels[..., 3])


def to_bgr(decoded: Decoded, window: tuple[float, float] | None = None) -> np.ndarray:
    """(H, W, 3) uint8. No-data values become black."""
    pixels, opacity = decoded.pixels, _opacity(decoded.alpha)
    if pixels.dtype != np.uint8:
        pixels = _to_8_bits(decoded, opacity, window)
    if pixels.ndim == 2:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
    if opacity is None:
        return pixels
    return cv2.blendLinear(
        pixels, np.full_like(pixels, _ground(pixels, opacity)), opacity, 1 - opacity
    )


def _opacity(alpha: np.ndarray | None) -> np.ndarray | None:
    """From 0 to 1; None if all is opaque, or if nothing is, as screen grabs leave it."""
    if alpha is None:
        return None
    top = 1 if alpha.dtype.kind == 'f' else np.iinfo(alpha.dtype).max
    if alpha.min() == top or not alpha.any():
        return None
    return np.divide(alpha, top, dtype=np.float32)


def _ground(pixels: np.ndarray, opacity: np.ndarray) -> int:
    """White, unless much of what is drawn would vanish on it: then black or, failing that, grey."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    much = opacity.sum() / 5
    if opacity[grey > 220].sum() < much:
        return 255
    return 0 if opacity[grey < 35].sum() < much else 128


def _to_8_bits(
    decoded: Decoded, opacity: np.ndarray | None, window: tuple[float, float] | None
) -> np.ndarray:
    with np.errstate(over='ignore'):
        values = decoded.pixels.astype(np.float32)
    if decoded.missing is not None:
        values[decoded.missing] = np.nan
    if decoded.pixels.dtype.kind in 'fi':
        values[np.abs(values) > _HUGE] = np.nan
        if (lowest := np.fmin.reduce(values, None)) in _USUAL_NO_DATA:
            values[values == lowest] = np.nan
    seen = values if opacity is None else values[opacity > 0]
    low, high = (float(np.nan_to_num(end.reduce(seen, None))) for end in (np.fmin, np.fmax))
    black, white = window or _range_in_use(low, high)
    values -= black
    values *= 255 / (white - black)
    # fmax, unlike clip, turns NaN into 0.
    return np.rint(np.fmin(np.fmax(values, 0, out=values), 255, out=values)).astype(np.uint8)


def _range_in_use(low: float, high: float) -> tuple[float, float]:
    """Sensors fill 10 to 16 bits from 0. Thermal and CT values lie in a narrow band instead."""
    full = next((top for top in (1, 255, 1023, 4095, 16383, 65535) if high <= top), None)
    if full and low >= 0 and (high - low > full / 8 or high == low):
        return 0, full
    return (low, high) if high > low else (low, low + max(1, abs(low)))
