"""A generated data set in COCO's layout, whose JPEGs cost as much to decode as photographs."""

import json
import os
from pathlib import Path

import cv2
import numpy as np

CLASSES = tuple(f'class {number:02}' for number in range(80))
DISTINCT = 8


def write_photos(root: Path, count: int, size: tuple[int, int] = (640, 480)) -> Path:
    """Write ``count`` images with seven boxes each on average, and return the annotation file.

    The files have about 3 bits per pixel; those of COCO have 4, and those of VisDrone 1.3.
    """
    random, (width, height) = np.random.default_rng(0), size
    (root / 'images').mkdir(parents=True)
    images, annotations = [], []
    for number in range(count):
        path = root / 'images' / f'{number}.jpg'
        if number < DISTINCT:
            coarse = random.integers(0, 220, (height // 16, width // 16, 3), np.uint8)
            grain = random.integers(0, 24, (height, width, 1), np.uint8)
            cv2.imwrite(str(path), cv2.resize(coarse, size) + grain, [cv2.IMWRITE_JPEG_QUALITY, 90])
        else:
            os.link(path.with_stem(str(number % DISTINCT)), path)
        images.append(dict(id=number, file_name=path.name, width=width, height=height))
        for box in random.uniform(0.02, 0.5, (1 + random.poisson(6), 4)) * (*size, *size):
            label = int(random.integers(len(CLASSES)))
            own = dict(bbox=box.round().tolist(), area=box[2] * box[3], category_id=label)
            annotations.append(dict(own, id=len(annotations) + 1, image_id=number, iscrowd=0))
    categories = [dict(id=number, name=name) for number, name in enumerate(CLASSES)]
    file = root / 'instances.json'
    content = dict(info={}, images=images, annotations=annotations, categories=categories)
    file.write_text(json.dumps(content))
    return file
