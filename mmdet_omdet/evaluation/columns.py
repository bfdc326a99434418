"""Boxes as columns of arrays, and as the rows that COCO's evaluator takes."""

import itertools
from collections.abc import Iterator

import numpy as np

Columns = dict[str, np.ndarray]
"""An array for each key of COCO's annotations."""

PART_SIZE = 100
# Below the lowest IoU at which two boxes match, with room for rounding.
NEAR = 0.49


def by_class(images: list[Columns], class_count: int) -> Iterator[Columns]:
    """Each class's boxes, from each image's. Corners become COCO's x, y, width and height."""
    whole = {key: np.concatenate([image[key] for image in images]) for key in images[0]}
    counts = [len(image['bbox']) for image in images]
    whole['image_id'] = np.arange(1, len(images) + 1).repeat(counts)
    images.clear()
    order = np.argsort(whole['category_id'], kind='stable')
    bounds = whole['category_id'][order].searchsorted(np.arange(class_count + 1))
    for start, end in itertools.pairwise(bounds):
        own = {key: column[order[start:end]] for key, column in whole.items()}
        boxes = own['bbox'].astype(float)
        boxes[:, 2:] -= boxes[:, :2]
        yield own | dict(bbox=boxes)


def as_rows(columns: Columns) -> list[dict]:
    """COCO's annotations."""
    boxes = columns['bbox']
    columns = dict(id=np.arange(1, len(boxes) + 1), area=boxes[:, 2:].prod(1)) | columns
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def in_small_parts(truths: Columns, detections: Columns) -> tuple[Columns, Columns]:
    """One class's boxes, with each crowded image cut into several that give the same AP.

    The evaluator keeps the IoU of every detection with every object, for all images at once. Boxes
    that are too far apart to match need not be in one image.
    """
    sides = truths['image_id'], detections['image_id']
    true_ids, found_ids = (ids.copy() for ids in sides)
    images = np.union1d(*sides)
    unused = images.max(initial=0) + 1
    for image in images:
        true, found = (slice(*ids.searchsorted([image, image + 1])) for ids in sides)
        boxes, objects = detections['bbox'][found], truths['bbox'][true]
        if len(boxes) * len(objects) > PART_SIZE**2:
            parts = unused + _parts(boxes, objects, truths['iscrowd'][true])
            found_ids[found], true_ids[true] = np.split(parts, [len(boxes)])
            unused = parts.max() + 1
    # The evaluator orders equal scores by image, so ranks keep the order that they had.
    ranks = np.argsort(np.argsort(-detections['score'], kind='stable'))
    scores = (len(ranks) - ranks).astype(float)
    return truths | dict(image_id=true_ids), detections | dict(image_id=found_ids, score=scores)


def _parts(boxes: np.ndarray, objects: np.ndarray, crowd: np.ndarray) -> np.ndarray:
    """A number for each of the boxes and then the objects, the same for all that could match."""
    from pycocotools.mask import iou
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    found, true = np.nonzero(iou(boxes, objects, crowd.tolist()) > NEAR)
    count = len(boxes) + len(objects)
    links = coo_matrix((np.ones(len(found)), (found, len(boxes) + true)), (count, count))
    groups = connected_components(links, directed=False)[1]
    return (np.bincount(groups).cumsum() // PART_SIZE)[groups]
