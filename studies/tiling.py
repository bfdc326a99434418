"""Cut large images into a split of small ones.

A box counts in a tile that holds at least half of it. Smaller parts of it are crowd regions, and
the image's own ignored regions are painted grey. Tiles without an object are left out.
"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from coco_files import write_split

from mmdet_omdet.formats import load_image
from mmdet_omdet.formats.records import Record


def write_tiles(folder: Path, records: Sequence[Record], classes: Sequence[str], side: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_split(folder, [s for record in records for s in _tiles(record, folder, side)], classes)


def _tiles(record: Record, folder: Path, side: int) -> list[tuple]:
    pixels, scenes = load_image(record).copy(), []
    for x1, y1, x2, y2 in record.boxes[record.ignored].round().astype(int):
        pixels[y1:y2, x1:x2] = 114
    boxes, labels = record.boxes[~record.ignored], record.labels[~record.ignored]
    starts = (np.linspace(0, n - side, round(n / side)).astype(int) for n in pixels.shape[:2])
    for top, left in product(*starts):
        inside = (boxes - [left, top] * 2).clip(0, side)
        share = (inside[:, 2:] - inside[:, :2]).prod(1) / (boxes[:, 2:] - boxes[:, :2]).prod(1)
        if (share >= 0.5).any():
            name = f'{Path(record.image).stem}_{left}_{top}.jpg'
            cv2.imwrite(str(folder / name), pixels[top : top + side, left : left + side])
            seen = share > 0
            scenes.append((name, inside[seen], labels[seen], share[seen] < 0.5))
    return scenes
