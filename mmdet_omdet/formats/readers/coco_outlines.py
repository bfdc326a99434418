"""The box of a COCO annotation's polygons, mask or keypoints. A damaged shape has none."""

from contextlib import suppress
from typing import Annotated

import msgspec
from pycocotools import mask as coco_mask

from mmdet_omdet.formats.readers.shapes import Corners, around_points

_Count = Annotated[int, msgspec.Meta(ge=0, lt=1 << 31)]
_Side = Annotated[int, msgspec.Meta(gt=0, lt=1 << 31)]
# The characters of COCO's compressed runs, of which the last ends a number.
_Compressed = Annotated[str, msgspec.Meta(pattern=r'^[0-o]*[0-O]\Z')]


class _Mask(msgspec.Struct):
    size: tuple[_Side, _Side]
    counts: list[_Count] | _Compressed


# A polygon is x, y, x, y or a list of points, and some tools leave out the list around it.
_OUTLINE = msgspec.json.Decoder(_Mask | list[float | list[float | list[float]]], strict=False)
_KEYPOINTS = msgspec.json.Decoder(list[float], strict=False)


def is_mask(segmentation: msgspec.Raw) -> bool:
    return memoryview(segmentation)[:1] == b'{'


def box_of_outline(segmentation: msgspec.Raw) -> Corners | None:
    try:
        outline = _OUTLINE.decode(segmentation)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    if isinstance(outline, _Mask):
        runs = dict(size=list(outline.size), counts=outline.counts)
        if isinstance(outline.counts, list):
            runs = coco_mask.frPyObjects(runs, *outline.size)
        x, y, width, height = coco_mask.toBbox(runs).tolist()
        return (x, y, x + width, y + height) if width else None
    values = _flat(outline)
    return around_points(values[::2], values[1::2]) if values and len(values) % 2 == 0 else None


def box_of_keypoints(keypoints: msgspec.Raw) -> Corners | None:
    """Around the points whose third number says that they are labelled."""
    with suppress(msgspec.DecodeError, ValueError):
        values = _KEYPOINTS.decode(keypoints)
        points = zip(values[::3], values[1::3], values[2::3], strict=True)
        xs, ys = zip(*((x, y) for x, y, flag in points if flag > 0), strict=True)
        return around_points(xs, ys)
    return None


def _flat(nested: list) -> list[float]:
    return [v for part in nested for v in (_flat(part) if isinstance(part, list) else [part])]
