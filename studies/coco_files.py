"""Write records as a data set in Roboflow's COCO layout."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image


def write_split(
    folder: Path,
    scenes: Sequence[tuple[str, np.ndarray, np.ndarray, np.ndarray]],
    classes: Sequence[str],
) -> None:
    """Each scene is an image's name in ``folder``, its (n, 4) corners, labels and crowd flags."""
    images, annotations = [], []
    for number, (name, boxes, labels, crowd) in enumerate(scenes):
        width, height = Image.open(folder / name).size
        images.append(dict(id=number, file_name=name, width=width, height=height))
        for (x1, y1, x2, y2), label, flag in zip(boxes.tolist(), labels, crowd, strict=True):
            box = dict(
                bbox=[x1, y1, x2 - x1, y2 - y1], area=(x2 - x1) * (y2 - y1), iscrowd=int(flag)
            )
            annotations.append(
                dict(id=len(annotations), image_id=number, category_id=int(label), **box)
            )
    categories = [dict(id=label, name=name) for label, name in enumerate(classes)]
    content = dict(images=images, annotations=annotations, categories=categories)
    (folder / '_annotations.coco.json').write_text(json.dumps(content))
