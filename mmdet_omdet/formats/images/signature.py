"""A small summary of an image, by which copies and overlapping views of it are recognised."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.images.decoding import read_pixels, turned
from mmdet_omdet.formats.images.headers import jpeg_parts
from mmdet_omdet.formats.threads import in_threads
from mmdet_omdet.storage.file_memo import remembered

SIDE = 128
THUMBNAIL = 32
LANDMARKS = 64
SIGNATURE = np.dtype(
    [
        ('thumbnail', np.uint8, (THUMBNAIL, THUMBNAIL)),
        ('places', np.uint8, (LANDMARKS, 2)),
        ('codes', np.uint64, LANDMARKS),
    ]
)
"""Landmarks are light or dark spots of the image in grey, stretched to ``SIDE`` squared. Each has
its x and y, and a code for its surroundings. Unused ones have the code 0."""

_REACH = 7


def signatures(paths: Sequence[str]) -> np.ndarray:
    """A ``SIGNATURE`` for each image. That of an unreadable one is blank, and matches nothing."""
    compute = partial(in_threads, _encoded_signature, description='Looking for near-duplicates')
    found = np.zeros(len(paths), SIGNATURE)
    for index, text in enumerate(remembered('image_signatures', paths, compute)):
        if text:
            found[index] = np.frombuffer(base64.b64decode(text), SIGNATURE)[0]
    return found


def codes_of(patches: np.ndarray) -> np.ndarray:
    """For (n, side, side) patches, 64 bits each: the signs of their slowest cosine waves."""
    side = patches.shape[-1]
    waves = np.cos(np.outer(range(8), np.arange(side) + 0.5) * np.pi / side).astype(np.float32)
    # The margin keeps rounding errors from deciding the bits of a symmetric patch.
    signs = waves @ patches @ waves.T > 0.01
    return np.packbits(signs.reshape(-1, 64), axis=1).view(np.uint64)[:, 0]


def _encoded_signature(path: str) -> str:
    try:
        grey = _shrunk(_grey(path), SIDE).astype(np.float32)
    except (OSError, UserError):
        return ''
    signature = np.zeros((), SIGNATURE)
    signature['thumbnail'] = _shrunk(cv2.GaussianBlur(grey, (0, 0), 1.2), THUMBNAIL).round()
    places, codes = _landmarks(grey)
    signature['places'][: len(codes)], signature['codes'][: len(codes)] = places, codes
    return base64.b64encode(signature.tobytes()).decode()


def _grey(path: str) -> np.ndarray:
    """A JPEG is decoded at a fraction of its size, which is several times quicker."""
    data = Path(path).read_bytes()
    if header := jpeg_parts(data)[0]:
        # libjpeg has quick code for a half, a quarter and an eighth only.
        part = next((n for n in (8, 4, 2) if min(header[:2]) >= n * SIDE * 0.75), 1)
        size = dict(min_width=header.width // part, min_height=header.height // part)
        with suppress(ValueError):
            return turned(simplejpeg.decode_jpeg(data, 'GRAY', **size)[..., 0], header.orientation)
    return cv2.cvtColor(read_pixels(path), cv2.COLOR_BGR2GRAY)


def _shrunk(grey: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA)


def _landmarks(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    smooth = cv2.GaussianBlur(grey, (0, 0), 1.2)
    spots = np.abs(smooth - cv2.GaussianBlur(grey, (0, 0), 2.4))
    is_peak = (spots == cv2.dilate(spots, np.ones((7, 7), np.uint8))) & (spots > 0.3)
    corners = np.argwhere(is_peak[_REACH:-_REACH, _REACH:-_REACH])
    strongest = np.argsort(-spots[tuple(corners.T + _REACH)], kind='stable')[:LANDMARKS]
    corners = corners[strongest]
    patches = np.lib.stride_tricks.sliding_window_view(smooth, (2 * _REACH + 1,) * 2)
    return corners[:, ::-1] + _REACH, codes_of(patches[tuple(corners.T)])
