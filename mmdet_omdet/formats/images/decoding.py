"""The one image decoder of training, ranking and detection."""

import io
from pathlib import Path

import cv2
import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.images import headers
from mmdet_omdet.formats.images.jpeg import decode_jpeg, note_damage

# For each EXIF orientation: whether to transpose, and then whether to flip x and y.
TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def read_pixels(path: str | Path, window: tuple[float, float] | None = None) -> np.ndarray:
    """The image as (H, W, 3) uint8 BGR, turned upright by its EXIF orientation.

    Args:
        window: The values of a deep image that become black and white.
    """
    try:
        pixels, orientation, is_damaged = decode(Path(path).read_bytes())
    except headers.DECODING_ERRORS as error:
        raise UserError(
            f'Cannot read the image {path}: {headers.reason_for(error)}. Replace or remove it.'
        ) from None
    if is_damaged:
        note_damage(str(path))
    if pixels.dtype != np.uint8:
        pixels = _to_8_bits(pixels, window)
    if pixels.ndim == 2:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)
    return turned(pixels, orientation)


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The pixels after the turn or flip that an EXIF orientation asks for."""
    transpose, flip_x, flip_y = TURNS[orientation]
    if transpose:
        pixels = cv2.transpose(pixels)
    if flip_x or flip_y:
        pixels = cv2.flip(pixels, -1 if flip_x and flip_y else int(flip_x))
    return pixels


def decode(data: bytes) -> tuple[np.ndarray, int, bool]:
    """Grey or BGR pixels at their depth, the orientation yet to apply, and whether any is wrong."""
    if data.startswith(headers.PNG_SIGNATURE):
        png, parts = headers.split_png(data)
        return _decode_with_opencv(b''.join(parts)), png.orientation, False
    jpeg, tables = headers.jpeg_parts(data)
    is_damaged = False
    if jpeg:
        is_whole = data.endswith(b'\xff\xd9')
        pixels, is_damaged = decode_jpeg(data, jpeg, lenient=is_whole and bool(tables))
        if pixels is None and is_whole:
            pixels = _decode_with_opencv(data)
        if pixels is not None:
            return pixels, jpeg.orientation, is_damaged
    return *_decode_with_pillow(data), is_damaged


def _decode_with_pillow(data: bytes) -> tuple[np.ndarray, int]:
    with headers.open_image(io.BytesIO(data)) as image:
        # Pillow keeps only the high bytes of 16-bit colour, which are all dark in 12-bit data.
        tags = getattr(image, 'tag_v2', {})
        if tags.get(258, ())[:2] == (16, 16) and tags.get(headers.ORIENTATION_TAG, 1) == 1:
            return _decode_with_opencv(data), 1
        image.load()
        orientation = headers.orientation_in(image.getexif())
        if image.mode[0] in 'IF':
            return np.array(image), orientation
        return cv2.cvtColor(np.asarray(image.convert('RGB')), cv2.COLOR_RGB2BGR), orientation


def _decode_with_opencv(data: bytes) -> np.ndarray:
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError('its pixels are damaged')
    return pixels


def _to_8_bits(pixels: np.ndarray, window: tuple[float, float] | None) -> np.ndarray:
    values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
    black, white = window or _range_in_use(float(values.min()), float(values.max()))
    values -= black
    values *= 255 / (white - black)
    return np.rint(values.clip(0, 255, out=values), out=values).astype(np.uint8)


def _range_in_use(low: float, high: float) -> tuple[float, float]:
    """Sensors fill 10 to 16 bits from 0. Thermal and CT values lie in a narrow band instead."""
    full = next((top for top in (1, 255, 1023, 4095, 16383, 65535) if high <= top), None)
    if full and low >= 0 and (high - low > full / 8 or high == low):
        return 0, full
    return (low, high) if high > low else (low, low + 1)
