"""Keep boxes on their objects where an image's size is not what its annotations say."""

from dataclasses import dataclass

import numpy as np

from mmdet_omdet.formats.images.decoding import TURNS


@dataclass
class Reframed:
    """The indices of the images that were treated in each way."""

    scaled: list[int]
    turned: list[int]
    kept: list[int]
    unclear: list[int]


def reframe(
    boxes: np.ndarray,
    areas: np.ndarray,
    starts: np.ndarray,
    declared: np.ndarray,
    upright: np.ndarray,
    orientations: np.ndarray,
) -> Reframed:
    """Move boxes and areas, in place, from the declared size to that of the upright image.

    Either the image was resized after labelling, or the declared size is wrong. How far the boxes
    reach tells which, over all images with the same two sizes.

    Args:
        starts: Image i has the boxes from ``starts[i]`` to ``starts[i + 1]``.
        declared, upright: (images, 2) widths and heights; 0 where unknown.
    """
    known = (declared > 0).all(1) & (upright > 0).all(1)
    differs = known & (np.abs(declared - upright) >= 1).any(1) & (np.diff(starts) > 0)
    groups: dict[tuple[float, ...], list[int]] = {}
    for i in np.flatnonzero(differs).tolist():
        groups.setdefault((*declared[i], *upright[i], orientations[i]), []).append(i)
    result = Reframed([], [], [], [])
    for images in groups.values():
        rows = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in images])
        said, real = declared[images[0]], upright[images[0]]
        transposed, *flips = TURNS[orientations[images[0]]]
        reach = boxes[rows, 2:].max(0)
        fits_said, fits_real = ((reach <= size * 1.02 + 2).all() for size in (said, real))
        alike, swapped = _same_shape(said, real), _same_shape(said[::-1], real)
        if transposed and swapped and not alike and (fits_said or not fits_real):
            # The labelling tool showed the pixels as they are stored.
            unit = (boxes[rows].reshape(-1, 2, 2) / said)[:, :, ::-1]
            unit = np.where(flips, 1 - unit[:, ::-1], unit)
            boxes[rows] = (unit * real).reshape(-1, 4)
            areas[rows] *= real.prod() / said.prod()
            result.turned += images
        elif fits_real and (not fits_said or (said[::-1] == real).all()):
            result.kept += images
        elif alike or (fits_said and not fits_real and not swapped):
            boxes[rows] *= np.tile(real / said, 2)
            areas[rows] *= real.prod() / said.prod()
            result.scaled += images
        else:
            result.unclear += images
    return result


def _same_shape(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sizes have one aspect ratio, give or take the rounding of a resize."""
    error = 0.01 + 1 / min(first.min(), second.min())
    return bool(abs(first[0] * second[1] / (first[1] * second[0]) - 1) <= error)
