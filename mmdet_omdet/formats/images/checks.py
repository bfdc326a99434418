"""Before a job starts, find each image's size and whether ``load_image`` will give its pixels."""

import os
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

import cv2
import numpy as np

from mmdet_omdet.formats.images.decoding import decode
from mmdet_omdet.formats.images.headers import DECODING_ERRORS, HEAD, Header, reason_for, split_jpeg
from mmdet_omdet.formats.text_files import READ_ONLY
from mmdet_omdet.formats.threads import in_threads
from mmdet_omdet.progress import progress
from mmdet_omdet.storage.file_memo import remembered

# Zeros are valid codes under any tables, and this many fill the largest group of blocks.
_BLANK_SCAN = bytes(4096)


def read_headers(paths: Sequence[str]) -> list[Header | str]:
    """Each image's header or, if it cannot be used, the reason."""
    quick = [_plain_jpeg(path) for path in progress(paths, 'Checking images', unit='image')]
    others = [path for path, header in zip(paths, quick, strict=True) if header is None]
    check = partial(in_threads, check_image, description='Checking images')
    # A failure may be the disk's or the network's, so it is not remembered.
    found = remembered('image_checks', others, check, lambda result: isinstance(result, Header))
    thorough = (result if isinstance(result, str) else Header(*result) for result in found)
    return [header or next(thorough) for header in quick]


def check_image(path: str) -> Header | str:
    """The plain way: decode it."""
    try:
        decoded = decode(Path(path).read_bytes())
    except DECODING_ERRORS as error:
        return reason_for(error)
    height, width = decoded.pixels.shape[:2]
    return Header(width, height, decoded.orientation, decoded.remark)


def _plain_jpeg(path: str) -> Header | None:
    """The header of a JPEG with one scan, sound tables and a proper end, from two small reads.

    Once libjpeg has accepted the tables of such a file, nothing in its scan makes it give up.
    """
    try:
        descriptor = os.open(path, READ_ONLY)
    except OSError:
        return None

    def read(offset: int, size: int) -> bytes:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)

    try:
        header, tables = split_jpeg(os.read(descriptor, HEAD), read)
        os.lseek(descriptor, -2, os.SEEK_END)
        is_whole = os.read(descriptor, 2) == b'\xff\xd9'
    except OSError:
        return None
    finally:
        os.close(descriptor)
    return header if is_whole and tables and _are_accepted(tables) else None


@lru_cache(1024)
def _are_accepted(tables: bytes) -> bool:
    """The images of one camera or program mostly have the same tables."""
    data = np.frombuffer(tables + _BLANK_SCAN, np.uint8)
    return cv2.imdecode(data, cv2.IMREAD_COLOR) is not None
