"""Cut VisDrone's large images into a data set of small ones.

python studies/tiles.py VISDRONE OUT

Every third image gives the validation tiles, so no scene is on both sides. A box counts in a tile
that holds at least half of it. Smaller parts of it are crowd regions, and VisDrone's own ignored
regions are painted grey. Tiles without an object are left out.
"""

import sys
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from coco_files import write_split

from mmdet_omdet.formats import load_image, open_data
from mmdet_omdet.formats.records import Record

SIDE = 320


def tiles(record: Record, folder: Path) -> list[tuple]:
    pixels, scenes = load_image(record).copy(), []
    for x1, y1, x2, y2 in record.boxes[record.ignored].round().astype(int):
        pixels[y1:y2, x1:x2] = 114
    boxes, labels = record.boxes[~record.ignored], record.labels[~record.ignored]
    starts = (np.linspace(0, n - SIDE, round(n / SIDE)).astype(int) for n in pixels.shape[:2])
    for top, left in product(*starts):
        inside = (boxes - [left, top] * 2).clip(0, SIDE)
        share = (inside[:, 2:] - inside[:, :2]).prod(1) / (boxes[:, 2:] - boxes[:, :2]).prod(1)
        if (share >= 0.5).any():
            name = f'{Path(record.image).stem}_{left}_{top}.jpg'
            cv2.imwrite(str(folder / name), pixels[top : top + SIDE, left : left + SIDE])
            seen = share > 0
            scenes.append((name, inside[seen], labels[seen], share[seen] < 0.5))
    return scenes


def main(source: str, out: str) -> None:
    data = open_data(source)
    splits = [data.read(name) for name in data.splits]
    records = sorted((r for split in splits for r in split.records), key=lambda r: r.image)
    for name, is_held_out in (('train', False), ('valid', True)):
        folder = Path(out, name)
        folder.mkdir(parents=True, exist_ok=True)
        own = [record for i, record in enumerate(records) if (i % 3 == 2) == is_held_out]
        write_split(folder, [s for record in own for s in tiles(record, folder)], splits[0].classes)


if __name__ == '__main__':
    main(*sys.argv[1:])
