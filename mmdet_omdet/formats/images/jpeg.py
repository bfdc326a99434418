"""Decode a JPEG, and learn whether its pixel data is damaged.

libjpeg carries on after such damage. Through OpenCV it prints a line that names no file, and
through Pillow nothing; simplejpeg gives the same pixels and tells the caller.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import simplejpeg

from mmdet_omdet.formats.annotations import listed
from mmdet_omdet.formats.images.headers import Header, jpeg_parts
from mmdet_omdet.formats.threads import in_threads
from mmdet_omdet.printable import printable
from mmdet_omdet.progress import note
from mmdet_omdet.storage.file_memo import remembered

QUICK_BYTES = 128 << 20  # about a second of one core
MOST_NOTES = 20
_DAMAGED = 'Images with damaged pixel data, used as far as they decode'
# What some cameras write into every picture.
_HARMLESS = re.compile(r'JFIF revision|Invalid SOS|Adobe color|subsampling')
_LEFT_OVER = re.compile(r'(\d+) extraneous bytes before marker 0xd9')

_named: set[str] = set()
_noted: list[str] = []


def decode_jpeg(data: bytes, header: Header, lenient: bool) -> tuple[np.ndarray | None, bool]:
    """BGR pixels, or None if another decoder must judge the file; and whether it is damaged.

    Args:
        lenient: Give pixels despite damage. Only a whole file of one scan is sure to have any.
    """
    try:
        return simplejpeg.decode_jpeg(data, 'BGR'), False
    except ValueError as error:
        is_damaged = _is_damage(str(error), data)
    if lenient:
        black = np.zeros((header.height, header.width, 3), np.uint8)
        with suppress(ValueError):
            return simplejpeg.decode_jpeg(data, 'BGR', buffer=black, strict=False), is_damaged
    return None, is_damaged


def find_damage(paths: Sequence[str], most_bytes: float = QUICK_BYTES) -> list[str]:
    """The problem that names the damaged JPEGs, if there are any.

    Files that are larger than ``most_bytes`` together are not read: ``note_damage`` names them.
    """
    total = 0
    for path in paths:
        total += os.path.getsize(path)
        if total > most_bytes:
            return []
    check = partial(in_threads, _has_damage, description='Checking pixel data')
    verdicts = remembered('jpeg_damage', paths, check, lambda is_damaged: not is_damaged)
    damaged = [path for path, is_damaged in zip(paths, verdicts, strict=True) if is_damaged]
    _named.update(damaged)
    return [listed(_DAMAGED, damaged)] if damaged else []


def note_damage(path: str) -> None:
    """Name a damaged image as it is loaded, unless this process has done so."""
    if path in _named or len(_noted) > MOST_NOTES:
        return
    _named.add(path)
    _noted.append(path)
    if len(_noted) > MOST_NOTES:
        note('There are more damaged images. "omdet inspect PATH --decode" counts them all.')
    else:
        note(printable(listed(_DAMAGED, [path])))


def _has_damage(path: str) -> bool:
    data = Path(path).read_bytes()
    if jpeg_parts(data)[0] is None:
        return False
    try:
        # At an eighth of the size, little is done but following the code.
        simplejpeg.decode_jpeg(data, 'GRAY', min_height=1, min_width=1)
    except ValueError as error:
        return _is_damage(str(error), data)
    return False


def _is_damage(complaint: str, data: bytes) -> bool:
    if left_over := _LEFT_OVER.search(complaint):
        is_padding = not data[-2 - int(left_over[1]) : -2].strip(b'\0\xff')
        return not is_padding
    return not _HARMLESS.search(complaint)
