"""The one image decoder of training, ranking and detection."""

import io
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.images import headers, tiff
from mmdet_omdet.formats.images.jpeg import decode_jpeg, note_damage
from mmdet_omdet.formats.images.remarks import note_remark
from mmdet_omdet.formats.images.tones import Decoded, to_bgr, with_alpha

_AS_STORED = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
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
        decoded = decode(Path(path).read_bytes())
    except headers.DECODING_ERRORS as error:
        raise UserError(
            f'Cannot read the image {path}: {headers.reason_for(error)}. Replace or remove it.'
        ) from None
    if decoded.is_damaged:
        note_damage(str(path))
    if decoded.remark:
        note_remark(decoded.remark)
    return turned(to_bgr(decoded, window), decoded.orientation)


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The pixels after the turn or flip that an EXIF orientation asks for."""
    transpose, flip_x, flip_y = TURNS[orientation]
    if transpose:
        pixels = cv2.transpose(pixels)
    if flip_x or flip_y:
        pixels = cv2.flip(pixels, -1 if flip_x and flip_y else int(flip_x))
    return pixels


def decode(data: bytes) -> Decoded:
    """Raises one of ``DECODING_ERRORS`` if the file cannot be used."""
    if data.startswith(headers.PNG_SIGNATURE):
        return _decode_png(data)
    if data.startswith(tiff.SIGNATURES):
        decoded, remark = tiff.decode_tiff(data)
        return replace(decoded or _decode_with_pillow(data), remark=remark)
    jpeg, tables = headers.jpeg_parts(data)
    is_damaged = False
    if jpeg:
        is_whole = data.endswith(b'\xff\xd9')
        pixels, is_damaged = decode_jpeg(data, jpeg, lenient=is_whole and bool(tables))
        if pixels is None and is_whole:
            pixels = _decode_with_opencv(data)
        if pixels is not None:
            return Decoded(pixels, jpeg.orientation, is_damaged)
    return replace(_decode_with_pillow(data), is_damaged=is_damaged)


def _decode_png(data: bytes) -> Decoded:
    header, parts = headers.split_png(data)
    bits, has_alpha, data = data[24], data[25] & 4, b''.join(parts)
    # OpenCV passes over the transparent shade of a grey image.
    if bits <= 8 and not has_alpha and any(part[4:8] == b'tRNS' for part in parts):
        return replace(_decode_with_pillow(data), orientation=header.orientation)
    flags = cv2.IMREAD_UNCHANGED if has_alpha else _AS_STORED
    return with_alpha(_decode_with_opencv(data, flags), header.orientation)


def _decode_with_pillow(data: bytes) -> Decoded:
    with headers.open_image(io.BytesIO(data)) as image:
        image.load()
        orientation = headers.orientation_in(image.getexif())
        if image.mode[0] in 'IF':
            return Decoded(np.array(image), orientation)
        if image.mode[-1] == 'A' or 'transparency' in image.info:
            pixels = cv2.cvtColor(np.asarray(image.convert('RGBA')), cv2.COLOR_RGBA2BGRA)
        else:
            pixels = cv2.cvtColor(np.asarray(image.convert('RGB')), cv2.COLOR_RGB2BGR)
        return with_alpha(pixels, orientation)


def _decode_with_opencv(data: bytes, flags: int = _AS_STORED) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise ValueError('its pixels are damaged')
    return pixels
