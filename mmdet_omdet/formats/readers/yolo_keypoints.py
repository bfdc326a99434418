"""Tell a YOLO row of a box and its keypoints from one of a polygon, where no file says which."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.readers.number_rows import rows_of

_FILES_SAMPLED = 50
_ROWS_NEEDED = 5
_ORIENTED_BOX = 9


def is_flagged(row: list[float]) -> bool:
    """Whether the row ends in x, y and a visibility of 0, 1 or 2, in a way that no polygon can."""
    flags = set(row[7::3])
    return len(row) % 3 == 2 and flags <= {0, 1, 2} and (2 in flags or len(row) % 2 == 0)


def seem_keypoints(paths: Sequence[str]) -> bool:
    """Whether rows that could be polygons are all as long, and have their points in their box."""
    rows: list[list[float]] = []
    for path in paths[:: max(1, len(paths) // _FILES_SAMPLED)]:
        # A faulty file is named when its own split is read.
        with suppress(UserError):
            rows += [row for _, row in rows_of(path)]
        if rows and (len(rows[0]) < 7 or len(set(map(len, rows))) > 1):
            return False
    if not rows or len(rows[0]) == _ORIENTED_BOX:
        return False
    if any(map(is_flagged, rows)):
        return len(rows[0]) % 3 == 2 and all(set(row[7::3]) <= {0, 1, 2} for row in rows)
    table = np.array(rows)
    for step in (3, 2):
        if (table.shape[1] - 5) % step == 0:
            points = table[:, 5:].reshape(len(rows), -1, step)
            has_flags = step == 3 and np.isin(points[..., 2], (0, 1)).all()
            is_enough = has_flags or len(rows) >= _ROWS_NEEDED
            if is_enough and _fill_their_box(table[:, 1:5], points[..., :2]).mean() >= 0.9:
                return True
    return False


def _fill_their_box(boxes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """For each row: the box is in the image, and the points in it but not all near its centre.

    A polygon's first two points, taken for a box, give a large one around a point of its outline.
    """
    centres, halves = boxes[:, :2], boxes[:, 2:] / 2
    is_labelled = points.any(2, keepdims=True)
    reach = np.where(is_labelled, np.abs(points - centres[:, None]), 0).max(1)
    in_image = np.abs(centres - 0.5) + halves <= 0.52
    return (in_image & (reach <= 1.2 * halves)).all(1) & (reach >= 0.4 * halves).any(1)
