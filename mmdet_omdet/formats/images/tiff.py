"""Decode the TIFFs of measuring instruments: deep, with more bands, or with no-data values."""

import io
import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mmdet_omdet.formats.images.headers import MAX_PIXELS, ORIENTATION_TAG, check_size, reason_for
from mmdet_omdet.formats.images.tones import Decoded

SIGNATURES = (b'II*\0', b'MM\0*', b'II+\0', b'MM\0+')

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)
_PREMULTIPLIED, _ALPHA = 1, 2
# None, fax, LZW, JPEG, Deflate and PackBits.
_OLD_COMPRESSIONS = (*range(1, 9), 32773, 32946)
_GDAL_METADATA, _GDAL_NO_DATA = 42112, 42113
_BAND_NAME = re.compile(r'sample="(\d+)" role="(?:description|colorinterp)">\s*([^<]*?)\s*<')
# Sentinel-2 and Landsat 8 number their visible bands alike.
_RED_GREEN_BLUE = ('red|(sr_)?b0?4', 'green|(sr_)?b0?3', 'blue|(sr_)?b0?2')
_MOST_BANDS_AS_COLUMNS = 16


def decode_tiff(data: bytes) -> tuple[Decoded | None, str]:
    """The picture, or None for an ordinary one that Pillow reads; and what it shows of the file."""
    import tifffile

    with _as_value_errors(), tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page: Any = tiff.pages[0]
        shape = tiff.series[0].shape if tiff.is_shaped else page.shape
        # From (height, width, bands), tifffile writes a page for each row unless told otherwise.
        is_rows = len(shape) == 3 > page.ndim and shape[2] <= _MOST_BANDS_AS_COLUMNS < min(
            shape[:2]
        )
        has_more = not is_rows and len(tiff.pages) > 1 and tiff.pages[1].shape == page.shape
        remark = 'Of TIFFs with several pages, the first is taken.' if has_more else ''
        is_plain = page.bitspersample <= 8 and page.sampleformat == 1 and not is_rows
        is_plain &= page.samplesperpixel == (3 if page.photometric == _RGB else 1)
        is_plain &= page.compression in _OLD_COMPRESSIONS
        if is_plain or page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
            return None, remark
        check_size(page.imagewidth, page.imagelength)
        if (math.prod(shape) if is_rows else page.size) > 4 * MAX_PIXELS:
            raise ValueError(f'more than {4 * MAX_PIXELS:,} values in its bands')
        if is_rows:
            bands = tiff.series[0].asarray(maxworkers=1)
        else:
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
            bands = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
        decoded, taken = _picture(np.abs(bands) if bands.dtype.kind == 'c' else bands, page)
        return decoded, taken or remark


def _picture(bands: np.ndarray, page: Any) -> tuple[Decoded, str]:
    alpha, kind = None, page.extrasamples[-1] if page.extrasamples else None
    if kind in (_PREMULTIPLIED, _ALPHA) and _is_mask(bands[..., -1]):
        bands, alpha = bands[..., :-1], bands[..., -1] / (bands[..., -1].max() or 1)
    count = bands.shape[2]
    chosen = _named_bands(page, count) or ([0, 1, 2] if count > 2 else [0, 1, 1][: 2 * count - 1])
    pixels = bands[..., chosen[::-1]] if count > 1 else bands[..., 0]
    missing = None
    if (no_data := page.tags.valueof(_GDAL_NO_DATA)) and pixels.dtype != np.uint8:
        value = float(no_data.replace(',', '.'))
        with np.errstate(over='ignore'):
            missing = pixels == (pixels.dtype.type(value) if pixels.dtype.kind == 'f' else value)
    orientation = page.tags.valueof(ORIENTATION_TAG)
    decoded = Decoded(
        np.ascontiguousarray(pixels),
        int(orientation) if orientation in range(1, 9) else 1,
        alpha=alpha,
        missing=missing,
    )
    if count == 1 or (count == 3 and page.photometric == _RGB):
        return decoded, ''
    red, green, blue = (band + 1 for band in chosen)
    return decoded, (
        f'Of TIFFs with {count} bands, bands {red}, {green} and {blue} are taken as red, green '
        'and blue.'
    )


def _is_mask(band: np.ndarray) -> bool:
    """GDAL and tifffile call any fourth band alpha, also a near-infrared one."""
    top = band.max()
    is_full = top in (0, 1, 255, 65535)
    return is_full and float(np.mean((band == 0) | (band == top))) > 0.75


def _named_bands(page: Any, count: int) -> list[int] | None:
    """The red, green and blue band, if GDAL has written the bands' names into the file."""
    names = _BAND_NAME.findall(page.tags.valueof(_GDAL_METADATA) or '')
    found = [
        next((int(band) for band, name in names if re.fullmatch(colour, name.lower())), count)
        for colour in _RED_GREEN_BLUE
    ]
    return found if max(found) < count else None


@contextmanager
def _as_value_errors() -> Iterator[None]:
    """On a damaged file, tifffile logs lines that name no file, and its codecs raise any error."""

    def silence(_: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger('tifffile')
    logger.addFilter(silence)
    try:
        yield
    except Exception as error:
        raise ValueError(reason_for(error) or 'its pixels are damaged') from None
    finally:
        logger.removeFilter(silence)
