"""Two small data sets of coloured shapes, whose labels conflict.

"shapes" (COCO) names circles and squares and leaves triangles as background. "colours" (YOLO)
names whatever is red or blue and leaves green as background. So the same object has one name
here and another there, or is an object here and background there.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mmdet_omdet.apis.pictures import save_picture
from mmdet_omdet.storage.atomic import write_text

SIDE = 192
CELL = 64
SHAPES = ('circle', 'square', 'triangle')
COLOURS = {'red thing': (50, 50, 220), 'blue thing': (220, 110, 40), 'green thing': (70, 180, 60)}
SHAPE_LABELS = SHAPES[:2]
COLOUR_LABELS = tuple(COLOURS)[:2]
IMAGES = {'train': 160, 'val': 24}


@dataclass
class Thing:
    """A shape in a square box."""

    shape: str
    colour: str
    x: int
    y: int
    side: int


def write_demo_data(folder: Path) -> tuple[Path, Path, Path]:
    """Write both data sets, and an image that neither holds; return the three paths."""
    random = np.random.default_rng(0)
    shapes, colours, example = folder / 'shapes', folder / 'colours', folder / 'example.jpg'
    for split, count in IMAGES.items():
        _write_coco(shapes / split, count, random)
        _write_yolo(colours / split, count, random)
    write_text(colours / 'data.yaml', f'names: {json.dumps(COLOUR_LABELS)}\n')
    _draw(example, random, 9)
    return shapes, colours, example


def _write_coco(folder: Path, count: int, random: np.random.Generator) -> None:
    images, annotations = [], []
    for number in range(count):
        images.append(dict(id=number, file_name=f'{number}.jpg', width=SIDE, height=SIDE))
        annotations += [
            dict(image_id=number, category_id=SHAPES.index(t.shape), bbox=[t.x, t.y, *[t.side] * 2])
            for t in _draw(folder / f'{number}.jpg', random)
            if t.shape in SHAPE_LABELS
        ]
    content = dict(
        images=images,
        annotations=[annotation | {'id': n} for n, annotation in enumerate(annotations, 1)],
        categories=[dict(id=index, name=name) for index, name in enumerate(SHAPE_LABELS)],
    )
    write_text(folder / '_annotations.coco.json', json.dumps(content))


def _write_yolo(folder: Path, count: int, random: np.random.Generator) -> None:
    for number in range(count):
        rows = [
            f'{COLOUR_LABELS.index(t.colour)} {(t.x + t.side / 2) / SIDE:.5f} '
            f'{(t.y + t.side / 2) / SIDE:.5f} {t.side / SIDE:.5f} {t.side / SIDE:.5f}\n'
            for t in _draw(folder / 'images' / f'{number}.jpg', random)
            if t.colour in COLOUR_LABELS
        ]
        write_text(folder / 'labels' / f'{number}.txt', ''.join(rows))


def _draw(path: Path, random: np.random.Generator, count: int | None = None) -> list[Thing]:
    """Up to nine things, each in its own cell of a grid and no two of a kind."""
    clouds = random.uniform(170, 240, (4, 4, 3)).astype(np.uint8)
    image = cv2.resize(clouds, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    things = []
    cells = random.permutation(9)[: count or random.integers(4, 10)]
    for cell, kind in zip(cells.tolist(), random.permutation(9).tolist(), strict=False):
        side = int(random.integers(26, 58))
        x, y = (CELL * place + int(random.integers(CELL - side)) for place in divmod(cell, 3))
        thing = Thing(SHAPES[kind // 3], list(COLOURS)[kind % 3], x, y, side)
        angles = np.linspace(0, 2 * np.pi, 40)
        outline = {
            'circle': np.stack([np.cos(angles), np.sin(angles)], 1) / 2 + 0.5,
            'square': np.array([(0, 0), (1, 0), (1, 1), (0, 1)]),
            'triangle': np.array([(0.5, 0), (1, 1), (0, 1)]),
        }[thing.shape]
        colour = (COLOURS[thing.colour] + random.uniform(-25, 25, 3)).tolist()
        corners = (outline * (side - 1) + (x, y)).round().astype(np.int32)
        cv2.fillPoly(image, [corners], colour, cv2.LINE_AA)
        things.append(thing)
    save_picture(image, path)
    return things
