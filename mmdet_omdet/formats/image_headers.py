"""Find an image's size and orientation, and whether it is whole, mostly without decoding it."""

import io
import os
import struct
import warnings
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from PIL import Image, UnidentifiedImageError

from mmdet_omdet.formats.text_files import READ_ONLY
from mmdet_omdet.formats.threads import in_threads
from mmdet_omdet.progress import progress

MAX_PIXELS = 175_000_000
ORIENTATION_TAG = 0x0112
PNG_SIGNATURE = b'\x89PNG\r\n\x1a\n'
DECODING_ERRORS = (OSError, ValueError, SyntaxError, struct.error, Image.DecompressionBombError)

# Pillow knows many more, some of which start other programs.
_FORMATS = ('JPEG', 'PNG', 'BMP', 'TIFF', 'WEBP', 'GIF', 'PPM', 'AVIF')
_HEAD = 4096
_SEGMENT = struct.Struct('>BBH').unpack_from
_FRAME = struct.Struct('>BHHB').unpack_from

# MAX_PIXELS takes the place of this warning, which starts at half of it.
warnings.filterwarnings('ignore', category=Image.DecompressionBombWarning)


class Header(NamedTuple):
    """The size as stored, and the EXIF orientation (1 to 8) that turns it upright."""

    width: int
    height: int
    orientation: int = 1


def read_headers(paths: Sequence[str]) -> list[Header | str]:
    """Each image's header or, if it cannot be used, the reason."""
    quick = [_whole_jpeg(path) for path in progress(paths, 'Checking images', unit='image')]
    others = [path for path, header in zip(paths, quick, strict=True) if header is None]
    thorough = iter(in_threads(check_image, others, 'Checking images'))
    return [header or next(thorough) for header in quick]


def check_image(path: str) -> Header | str:
    """The plain way: a PNG's checksums are verified, and any other image is decoded."""
    try:
        with open(path, 'rb') as file:
            if file.read(8) == PNG_SIGNATURE:
                return split_png(PNG_SIGNATURE + file.read(), verify=True)[0]
        with open_image(path) as image:
            size = image.size
            image.draft('L', (1, 1))
            image.load()
            # Pillow turns a TIFF upright by itself, and then takes the tag away.
            size = image.size if image.format == 'TIFF' else size
            return Header(*size, orientation_in(image.getexif()))
    except DECODING_ERRORS as error:
        return reason_for(error)


def open_image(source: str | io.BytesIO) -> Image.Image:
    """Open an image of an ordinary format and size, without decoding it."""
    Image.init()
    image = Image.open(source, formats=[name for name in _FORMATS if name in Image.OPEN])
    _check_size(*image.size)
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


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError


def _whole_jpeg(path: str) -> Header | None:
    """The header of an ordinary JPEG that ends as one should, from two small reads."""
    try:
        descriptor = os.open(path, READ_ONLY)
    except OSError:
        return None

    def read(offset: int, size: int) -> bytes:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)

    try:
        header = jpeg_header(os.read(descriptor, _HEAD), read)
        os.lseek(descriptor, -2, os.SEEK_END)
        return header if os.read(descriptor, 2) == b'\xff\xd9' else None
    except OSError:
        return None
    finally:
        os.close(descriptor)


def jpeg_header(data: bytes, read: Callable[[int, int], bytes]) -> Header | None:
    """Walk the segments before the pixels. None unless it is an 8-bit grey or colour JPEG.

    ``data`` is the start of the file; ``read(offset, size)`` gives what lies beyond it.
    """
    if data[:2] != b'\xff\xd8':
        return None
    start, at, orientation = 0, 2, 0
    bits = width = height = channels = 0
    try:
        while True:
            if at + 10 > len(data):
                start, at = start + at, 0
                data = read(start, _HEAD)
            prefix, marker, length = _SEGMENT(data, at)
            if prefix != 0xFF or marker == 0xFF or length < 2:
                return None
            if marker == 0xDA:
                break
            if 0xC0 <= marker <= 0xC2:
                bits, height, width, channels = _FRAME(data, at + 4)
            elif marker == 0xE1 and not orientation and data[at + 4 : at + 8] == b'Exif':
                orientation = _orientation(read(start + at + 4, length - 2))
            at += length + 2
    except struct.error:
        return None
    if bits == 8 and channels in (1, 3) and 0 < width * height <= MAX_PIXELS:
        return Header(width, height, orientation or 1)
    return None


def split_png(data: bytes, verify: bool = False) -> tuple[Header, list[memoryview]]:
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
        elif kind[:1].isupper():
            if verify and zlib.crc32(view[at + 4 : end]).to_bytes(4, 'big') != data[end : end + 4]:
                raise ValueError('wrong checksum')
            parts.append(view[at : end + 4])
        at = end + 4
    width, height = struct.unpack_from('>II', data, 16)
    _check_size(width, height)
    return Header(width, height, orientation), parts
