"""Generated scenes with detail everywhere, and data sets of views of them."""

import cv2
import numpy as np
from support import layouts

from mmdet_omdet.formats import open_data


def scene(seed, width=128, height=128):
    """BGR clouds at three scales."""
    random = np.random.default_rng(seed)
    layers = [random.random((height // cell + 2, width // cell + 2, 3)) for cell in (5, 12, 30)]
    clouds = sum(cv2.resize(one, (width, height), interpolation=cv2.INTER_CUBIC) for one in layers)
    return (clouds * 85).clip(0, 255).astype(np.uint8)


def frames(seed, count, step=6):
    """What a camera sees that pans over a scene."""
    whole = scene(seed, 128 + count * step)
    return [whole[:, number * step :][:, :128] for number in range(count)]


def write(root, images, split='train', class_of=lambda name: 0):
    """Add a YOLO split of images by their names, each with one box, and open the data set."""
    for name, pixels in images.items():
        path = root / split / 'images' / name
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), pixels)
        label = (root / split / 'labels' / name).with_suffix('.txt')
        layouts.write_file(label, f'{class_of(name)} 0.5 0.5 0.2 0.2')
    layouts.write_file(root / 'data.yaml', 'names: [a, b, c]')
    return open_data(root)
