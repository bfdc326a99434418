"""Find an image's size, orientation and parts without decoding it."""

import io
import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

import cv2
from PIL import Image, UnidentifiedImageError

MAX_PIXELS = 175_000_000
ORIENTATION_TAG = 0x0112
PNG_SIGNATURE = b'\x89PNG\r\n\x1a\n'
DECODING_ERRORS = (
    *(OSError, ValueError, SyntaxError, struct.error),
    *(Image.DecompressionBombError, cv2.error),
)
HEAD = 4096

# Pillow knows many more, some of which start other programs.
_FORMATS = ('JPEG', 'PNG', 'BMP', 'TIFF', 'WEBP', 'GIF', 'PPM', 'AVIF')
_LONGEST_JPEG_SIDE = 65_500
_SEGMENT = struct.Struct('>BBH').unpack_from
_FRAME = struct.Struct('>BHHB').unpack_from


class Header(NamedTuple):
    """The size as stored, and the EXIF orientation (1 to 8) that turns it upright.

    ``remark`` says which of its bands or pages are taken, if not all.
    """

    width: int
    height: int
    orientation: int = 1
    remark: str = ''


def open_image(source: str | io.BytesIO) -> Image.Image:
    """Open an image of an ordinary format and size, without decoding it."""
    Image.init()
    image = Image.open(source, formats=[name for name in _FORMATS if name in Image.OPEN])
    check_size(*image.size)
    return image


def reason_for(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return 'not an image'
    if isinstance(error, Image.DecompressionBombError):
        return f'more than {MAX_PIXELS:,} pixels'
    return getattr(error, 'strerror', None) or str(error)


def orientation_in(exif: Image.Exif) -> int:
    value = exif.get(ORIENTATION_TAG, 1)
    return int(value) if value in range(1, 9) else 1


def _orientation(block: bytes) -> int:
    if b'\x01\x12' not in block and b'\x12\x01' not in block:
        return 1
    exif = Image.Exif()
    try:
        exif.load(block)
    except DECODING_ERRORS:
        return 1
    return orientation_in(exif)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def split_jpeg(data: bytes, read: Callable[[int, int], bytes]) -> tuple[Header | None, bytes]:
    """Walk the segments before the pixels.

    ``data`` is the start of the file; ``read(offset, size)`` gives what lies beyond it.

    Returns:
        The header, if it is an 8-bit grey or colour JPEG. And if it has a single scan, its tables:
        all before the scan but the metadata, with the size set to one pixel.
    """
    if data[:2] != b'\xff\xd8':
        return None, b''
    start, at, orientation, tables = 0, 2, 0, [data[:2]]
    kind = marker = bits = width = height = channels = 0
    try:
        while marker != 0xDA:
            if at + 10 > len(data):
                start, at = start + at, 0
                data = read(start, HEAD)
            prefix, marker, length = _SEGMENT(data, at)
            if prefix != 0xFF or marker == 0xFF or length < 2:
                return None, b''
            end = at + 2 + length
            if not (0xE0 <= marker <= 0xEF or marker == 0xFE):
                part = data[at:end] if end <= len(data) else read(start + at, length + 2)
                if 0xC0 <= marker <= 0xC2:
                    kind, (bits, height, width, channels) = marker, _FRAME(part, 4)
                    part = part[:5] + b'\0\1\0\1' + part[9:]
                tables.append(part)
            elif marker == 0xE1 and not orientation and data[at + 4 : at + 8] == b'Exif':
                orientation = _orientation(read(start + at + 4, length - 2))
            at = end
    except struct.error:
        return None, b''
    fits = 0 < width * height <= MAX_PIXELS and max(width, height) <= _LONGEST_JPEG_SIDE
    if not (fits and bits == 8 and channels in (1, 3)):
        return None, b''
    is_single = kind != 0xC2 and tables[-1][4:5] == bytes([channels])
    return Header(width, height, orientation or 1), b''.join(tables) if is_single else b''


def jpeg_parts(data: bytes) -> tuple[Header | None, bytes]:
    """``split_jpeg`` of a whole file."""
    return split_jpeg(data, lambda at, size: data[at : at + size])


def split_png(data: bytes) -> tuple[Header, list[memoryview]]:
    """The header, and the parts of the file that hold its pixels.

    Decoding those alone spares the user libpng's warnings about colour profiles and the like.
    Raises one of ``DECODING_ERRORS`` if the file is broken.
    """
    view, at, orientation, kind = memoryview(data), 8, 1, b''
    parts = [view[:8]]
    while kind != b'IEND':
        length, kind = struct.unpack('>I4s', data[at : at + 8].ljust(8))
        end = at + 8 + length
        if end + 4 > len(data) or not kind.isalpha():
            raise ValueError('image file is truncated')
        if kind == b'eXIf':
            orientation = _orientation(data[at + 8 : end])
        elif kind[:1].isupper() or kind == b'tRNS':
            if zlib.crc32(view[at + 4 : end]).to_bytes(4, 'big') != data[end : end + 4]:
                raise ValueError('wrong checksum')
            parts.append(view[at : end + 4])
        at = end + 4
    width, height = struct.unpack_from('>II', data, 16)
    check_size(width, height)
    return Header(width, height, orientation), parts
