"""Cut two aerial photographs of tree crowns into a data set of small images.

pip install --no-deps --target DIR deepforest==2.1.0
python studies/trees.py DIR/deepforest/data OUT

They show NEON's site in Yellowstone, and come with their labels in DeepForest (Weinstein et al.,
MIT licence). The larger one is for training, and the other for validation.
"""

import sys
from pathlib import Path

from tiling import write_tiles

from mmdet_omdet.formats import open_data

SIDE = 192
SCENES = {'train': '2019_YELL_2_528000_4978000', 'valid': '2019_YELL_2_541000_4977000'}


def main(source: str, out: str) -> None:
    data = open_data(source)
    splits = [data.read(name) for name in data.splits]
    for name, scene in SCENES.items():
        own = [r for split in splits for r in split.records if scene in Path(r.image).name]
        write_tiles(Path(out, name), own, splits[0].classes, SIDE)


if __name__ == '__main__':
    main(*sys.argv[1:])
