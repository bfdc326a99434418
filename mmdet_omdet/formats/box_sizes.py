"""The histogram of box sizes that inspection and the ranking's report show."""

from itertools import pairwise

import numpy as np

_EDGES = (8, 16, 32, 64, 128, 256, 512)
SIZE_RANGES = (
    f'under {_EDGES[0]}',
    *(f'{low} to {high}' for low, high in pairwise(_EDGES)),
    f'{_EDGES[-1]} or more',
)


def size_histogram(extents: np.ndarray) -> dict[str, int]:
    """How many of these (n, 2) widths and heights have the root of their area in each range."""
    ranges = np.digitize(np.sqrt(extents.prod(axis=1)), _EDGES)
    counts = np.bincount(ranges, minlength=len(SIZE_RANGES)).tolist()
    return dict(zip(SIZE_RANGES, counts, strict=True))
