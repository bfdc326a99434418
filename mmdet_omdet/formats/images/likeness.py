"""Find the pairs of images that show the same thing, without comparing all pairs.

Pairs are proposed by the order of the images, and by sorting the codes of their landmarks and of
their thumbnails. A proposal holds if the thumbnails agree where they overlap.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from mmdet_omdet.formats.images.decoding import TURNS, turned
from mmdet_omdet.formats.images.signature import LANDMARKS, SIDE, THUMBNAIL, codes_of
from mmdet_omdet.progress import progress

ALIKE = 0.65
"""The correlation of two thumbnails' detail from which they show the same thing."""
COPY = 0.95
"""The same for one picture in two files."""

_LEAST_OVERLAP = 0.12
_LEAST_LANDMARKS = 4
_MOST_PROPOSALS = 4
_SORTINGS = 8
_BITS_SET = np.unpackbits(np.arange(1 << 16, dtype=np.uint16).view(np.uint8)).reshape(-1, 16)
_BITS_SET = _BITS_SET.sum(1, dtype=np.uint8)


class Pair(NamedTuple):
    """Two indices, the lower first, and whether the images are one picture."""

    first: int
    second: int
    is_copy: bool


def alike_pairs(signatures: np.ndarray, sides: np.ndarray | None = None) -> list[Pair]:
    """Enough of the pairs of near-duplicates to connect them.

    Args:
        signatures: In the order of the images' names, as neighbours are always compared.
        sides: A number for each image. Only images with different numbers are compared.
    """
    count = len(signatures)
    sides = np.arange(count) if sides is None else sides
    details = np.fromiter(
        map(_detail, signatures['thumbnail']), (np.float32, (THUMBNAIL,) * 2), count
    )
    turns = {(i, i + 1): {1} for i in np.flatnonzero(np.diff(sides)).tolist()}
    for first, second in _sharing_landmarks(signatures, sides):
        turns[first, second] = {1}
    for first, second, turn in _sharing_outlines(details, sides):
        turns.setdefault((first, second), set()).add(turn)
    pairs = []
    for (first, second), tried in progress(sorted(turns.items()), 'Comparing images'):
        likeness = max(_correlation(turned(details[first], t), details[second]) for t in tried)
        is_alike = likeness >= (ALIKE if _is_busy(details[first]) else COPY)
        if is_alike or _overlap(signatures[first], signatures[second]):
            pairs.append(Pair(first, second, likeness >= COPY))
    return pairs


def _detail(thumbnail: np.ndarray) -> np.ndarray:
    """A thumbnail with the same contrast everywhere, so that the ground counts as objects do."""
    grey = thumbnail.astype(np.float32)
    detail = grey - cv2.GaussianBlur(grey, (5, 5), 1.2)
    return detail / np.sqrt(cv2.blur(detail * detail, (3, 3)) + 0.5)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    energy = np.vdot(first, first) * np.vdot(second, second)
    return float(np.vdot(first, second) / np.sqrt(energy + 1))


def _is_busy(detail: np.ndarray, least: float = 0.45) -> bool:
    """Two like shapes on a blank ground are no sign of one scene."""
    return np.vdot(detail, detail) > least * detail.size


def _overlap(first: np.void, second: np.void) -> bool:
    """Whether the thumbnails agree after the shift, zoom and slight turn that landmarks tell."""
    ours, theirs = (
        each['codes'][each['codes'] > 0, None].view(np.uint8) for each in (first, second)
    )
    if min(len(ours), len(theirs)) < _LEAST_LANDMARKS:
        return False
    distances, nearest = cv2.batchDistance(ours, theirs, cv2.CV_32S, normType=cv2.NORM_HAMMING, K=1)
    close = np.flatnonzero(distances[:, 0] <= 16)
    start = first['places'][close].astype(np.float32)
    end = second['places'][nearest[close, 0]].astype(np.float32)
    shifts = (end - start).view(np.complex64)
    agree = (
        np.abs(shifts - shifts.T)
        <= 2 + np.abs(start.view(np.complex64) - start.view(np.complex64).T) / 5
    )
    if not len(close) or agree.sum(1).max() < _LEAST_LANDMARKS:
        return False
    best = agree[agree.sum(1).argmax()]
    # Landmarks to thumbnail pixels, both counted from the middle of the first.
    start, end = ((places[best] + 0.5) * THUMBNAIL / SIDE - 0.5 for places in (start, end))
    move, fits = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=0.5, maxIters=50)
    if move is None or fits.sum() < _LEAST_LANDMARKS or not 0.7 < move[0, 0] < 1.4:
        return False
    size = THUMBNAIL, THUMBNAIL
    seen = cv2.warpAffine(np.ones(size, np.float32), move, size) > 0.99
    if seen.mean() < _LEAST_OVERLAP:
        return False
    moved = cv2.warpAffine(
        first['thumbnail'], move, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    ours, whole = _detail(moved)[seen], _detail(second['thumbnail'])
    if not (_is_busy(ours) and _is_busy(whole, 0.2)):
        return False
    # A small overlap agrees more easily by chance.
    return _correlation(ours, whole[seen]) >= ALIKE + 0.22 * (1 - seen.mean())


def _sharing_landmarks(signatures: np.ndarray, sides: np.ndarray) -> list[list[int]]:
    """For each image, the few with which it has the most landmarks in common."""
    ours, theirs = _close_codes(signatures['codes'].ravel(), sides.repeat(LANDMARKS), 10)
    count = len(signatures)
    shared, votes = np.unique(ours // LANDMARKS * count + theirs // LANDMARKS, return_counts=True)
    ranked = shared[votes > 1][np.argsort(-votes[votes > 1], kind='stable')]
    pairs = np.column_stack(np.divmod(ranked, count))
    # An image's place in this list says how many better proposals it has had.
    order = np.argsort(pairs.ravel(), kind='stable')
    images = pairs.ravel()[order]
    place = np.empty_like(order)
    place[order] = np.arange(len(order)) - np.searchsorted(images, images)
    return pairs[place.reshape(-1, 2).min(1) < _MOST_PROPOSALS].tolist()


def _sharing_outlines(details: np.ndarray, sides: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Images with nearly the same code, and the turn or flip of the first that gives it."""
    upright = codes_of(details)
    for turn, (transpose, flip_x, flip_y) in TURNS.items():
        views = details.swapaxes(1, 2) if transpose else details
        views = views[:, :: -1 if flip_y else 1, :: -1 if flip_x else 1]
        codes = upright if turn == 1 else np.concatenate([codes_of(views), upright])
        ours, theirs = _close_codes(codes, np.resize(sides, len(codes)), 10)
        theirs -= len(codes) - len(upright)
        keep = ours < theirs
        keep &= ours < len(upright)
        for first, second in zip(ours[keep].tolist(), theirs[keep].tolist(), strict=True):
            yield first, second, turn


def _close_codes(codes: np.ndarray, sides: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Indices, the lower first, of codes on different sides that differ in at most ``bits`` bits.

    Codes that are close are neighbours in at least one of several sortings, each of which begins
    at another bit.
    """
    used = np.flatnonzero(codes)
    codes, found = codes[used], []
    for _ in range(_SORTINGS):
        codes = codes << np.uint64(8) | codes >> np.uint64(56)
        order = np.argsort(codes, kind='stable')
        ranked = codes[order]
        differing = _BITS_SET[(ranked[1:] ^ ranked[:-1]).view(np.uint16)]
        at = np.flatnonzero(sum(differing[part::4] for part in range(4)) <= bits)
        ours, theirs = np.sort(used[order[[at, at + 1]]], axis=0)
        found.append((ours * len(sides) + theirs)[sides[ours] != sides[theirs]])
    return np.divmod(np.unique(np.concatenate(found)), len(sides))
