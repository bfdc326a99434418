"""Write records as a data set in Roboflow's COCO layout."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from mmdet_omdet.formats.records import Record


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


def write_records(
    folder: Path, labelled: Sequence[tuple[Record, Sequence[str]]], classes: Sequence[str]
) -> None:
    """Link each record's image, and keep its boxes of ``classes``. It comes with its own names."""
    folder.mkdir(parents=True, exist_ok=True)
    scenes = []
    for record, names in labelled:
        renumber = np.array([classes.index(name) if name in classes else -1 for name in names])
        link, labels = folder / Path(record.image).name, renumber[record.labels]
        if not link.is_symlink():
            link.symlink_to(Path(record.image).resolve())
        kept = labels >= 0
        scenes.append((link.name, record.boxes[kept], labels[kept], record.ignored[kept]))
    write_split(folder, scenes, classes)
