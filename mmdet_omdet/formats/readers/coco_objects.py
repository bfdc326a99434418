"""The box and the crowd flag of each COCO annotation, as the tool that wrote it meant them."""

import math
import os
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import ImageEntry
from mmdet_omdet.formats.readers.captions import Span
from mmdet_omdet.formats.readers.coco_outlines import box_of_keypoints, box_of_outline, is_mask
from mmdet_omdet.formats.readers.number_rows import number
from mmdet_omdet.formats.readers.shapes import around_turned, centred

Id = int | str

_NO_BOX = (0.0, 0.0, 0.0, 0.0)
_OUTLINES_COMPARED = 20


class _Attributes(msgspec.Struct, gc=False):
    """CVAT gives every shape `occluded`, and every rectangle `rotation` in degrees."""

    occluded: Any = None
    rotation: Any = None


class CocoObject(msgspec.Struct, gc=False):
    """Outlines and keypoints are most of a file and seldom needed, so they stay unparsed."""

    image_id: Id
    category_id: Id | None = None
    bbox: tuple[float, ...] | None = None
    bbox_mode: int | str | None = None
    area: float | None = 0.0
    iscrowd: float | bool | None = False
    ignore: float | bool | None = False
    segmentation: msgspec.Raw = msgspec.Raw()
    keypoints: msgspec.Raw = msgspec.Raw()
    attributes: _Attributes | list[Any] | str | float | bool | None = None
    tokens_positive: tuple[Span, ...] | None = None
    empty: bool | None = False


def column(objects: Sequence[CocoObject], field: str) -> np.ndarray:
    return np.fromiter(map(attrgetter(field), objects), np.float32, len(objects))


def crowds(objects: Sequence[CocoObject]) -> np.ndarray:
    """Without the masks that have `iscrowd` only because COCO stores its crowds as masks.

    CVAT flags all its masks. So did the tool of a file that has nothing but crowds.
    """
    crowd = column(objects, 'iscrowd') > 0
    all_flagged = crowd.all()
    for i in np.flatnonzero(crowd).tolist():
        attributes = objects[i].attributes
        is_cvat = isinstance(attributes, _Attributes) and attributes.occluded is not None
        crowd[i] = not ((is_cvat or all_flagged) and is_mask(objects[i].segmentation))
    return crowd


def read_corners(
    path: str,
    objects: Sequence[CocoObject],
    areas: np.ndarray,
    images: Sequence[ImageEntry],
    owners: np.ndarray,
) -> tuple[np.ndarray, list[str]]:
    """(n, 4) corners, and what the user should know of them.

    An object with no shape at all gets a box without area, and so is counted among those.
    """
    boxes = [item.bbox or _NO_BOX for item in objects]
    if set(map(len, boxes)) - {4}:
        boxes = [_four_numbers(path, item) for item in objects]
    corners = np.fromiter(chain.from_iterable(boxes), np.float64, 4 * len(boxes)).reshape(-1, 4)
    with np.errstate(invalid='ignore', over='ignore'):
        is_sized, problems = _which_are_sized(path, objects, corners, areas, images, owners)
        boxless = np.flatnonzero((corners[:, 2] == 0) & (corners[:, 3] == 0))
        for low, high in ((0, 2), (1, 3)):
            np.add(corners[:, high], corners[:, low], out=corners[:, high], where=is_sized)
    for i in boxless.tolist():
        item = objects[i]
        box = box_of_outline(item.segmentation) or box_of_keypoints(item.keypoints)
        corners[i] = box or corners[i]
    if any(map(attrgetter('attributes'), objects)):
        _turn_rectangles(objects, corners)
    if len(corners) and 0 < corners.max() <= 1.01:
        raise UserError(
            f'{path}: all boxes lie within one pixel, so they seem to be fractions of the image. '
            f'COCO boxes are in pixels; export {os.path.basename(path)} again.'
        )
    return corners, problems


def _mode(item: CocoObject) -> str:
    """detectron2's BoxMode, which files give by number or by name."""
    mode = str(item.bbox_mode).lower().removeprefix('boxmode.').removesuffix('_abs')
    return {'0': 'xyxy', '1': 'xywh', '4': 'xywha'}.get(mode, mode)


def _four_numbers(path: str, item: CocoObject) -> tuple[float, ...]:
    box = item.bbox or _NO_BOX
    if len(box) == 5 and _mode(item) == 'xywha' and math.isfinite(box[4]):
        x1, y1, x2, y2 = around_turned(centred(*box[:4]), math.radians(box[4]))
        return x1, y1, x2 - x1, y2 - y1
    if len(box) != 4:
        raise UserError(
            f'{path}: the bbox {list(box)[:9]} of image {item.image_id} is not x, y, width, '
            'height. Correct it.'
        )
    return box


def _which_are_sized(
    path: str,
    objects: Sequence[CocoObject],
    boxes: np.ndarray,
    areas: np.ndarray,
    images: Sequence[ImageEntry],
    owners: np.ndarray,
) -> tuple[np.ndarray | bool, list[str]]:
    """Whether each bbox ends in a width and height, as COCO has it, and not in a second corner.

    The signs, strongest first: `bbox_mode`, the outlines, `area`, and the images' borders.
    """
    if not objects:
        return True, []
    in_order = (boxes[:, 2] >= boxes[:, 0]) & (boxes[:, 3] >= boxes[:, 1])
    if objects[0].bbox_mode is not None or objects[-1].bbox_mode is not None:
        said = np.array([_mode(item) == 'xyxy' for item in objects])
        # The mode can outlive a conversion to widths and heights.
        is_stale = not in_order[said].all() and _area_votes(boxes[said], areas[said]) < 0
        return (True if is_stale else ~said), []
    if in_order.mean() < 0.9:
        return True, []
    vote = _outline_votes(objects, boxes)
    if vote:
        return vote < 0, []
    vote = _area_votes(boxes, areas)
    if vote > 0:
        return False, []
    sizes = np.array([(image.width, image.height) for image in images], np.float64)[owners]
    leaving = (boxes[:, :2] + boxes[:, 2:] > 1.1 * sizes).any(1).sum()
    if leaving < max(2, len(boxes) / 4) or (boxes[:, 2:] > sizes + 1).any():
        return True, []
    start = f'The boxes of {os.path.basename(path)} fit their images only as x1, y1, x2, y2'
    if vote < 0:
        return True, [
            f'{start}, but their areas are those of x, y, width, height, and so they are read. '
            'If they are corners, give each annotation "bbox_mode": "xyxy".'
        ]
    return False, [
        f'{start}, and are read so. If they are x, y, width, height, give each annotation '
        '"bbox_mode": "xywh".'
    ]


def _area_votes(boxes: np.ndarray, areas: np.ndarray) -> int:
    """1 if most areas that tell are those of corners, -1 if those of a width and height, or 0."""

    def matches(sides: np.ndarray) -> np.ndarray:
        # Some count both end pixels.
        return np.any([np.isclose((sides + end).prod(1), areas, 0.005, 1) for end in (0, 1)], 0)

    as_corners, as_sizes = matches(np.abs(boxes[:, 2:] - boxes[:, :2])), matches(boxes[:, 2:])
    half = ((areas > 0) & ~(as_corners & as_sizes)).sum() / 2
    for vote, only in ((1, as_corners & ~as_sizes), (-1, as_sizes & ~as_corners)):
        if (only & (areas > 0)).sum() > half:
            return vote
    return 0


def _outline_votes(objects: Sequence[CocoObject], boxes: np.ndarray) -> int:
    """How many more outlines end nearer to the bbox read as corners than read as COCO's."""
    votes = 0
    for i in range(0, len(objects), max(1, len(objects) // _OUTLINES_COMPARED)):
        if outline := box_of_outline(objects[i].segmentation):
            gap = outline[2:] - boxes[i, 2:]
            as_corners, as_sizes = np.abs(gap).sum(), np.abs(gap - boxes[i, :2]).sum()
            votes += int(as_corners + 4 < as_sizes) - int(as_sizes + 4 < as_corners)
    return votes


def _turn_rectangles(objects: Sequence[CocoObject], corners: np.ndarray) -> None:
    """CVAT's bbox is a rectangle before its rotation. That of an outline is already around it."""
    for i, item in enumerate(objects):
        if isinstance(item.attributes, _Attributes) and item.attributes.rotation:
            degrees = number(str(item.attributes.rotation))
            if degrees and not (is_mask(item.segmentation) or box_of_outline(item.segmentation)):
                corners[i] = around_turned(corners[i].tolist(), math.radians(degrees))
