"""Cut VisDrone's large images into a data set of small ones.

python studies/tiles.py VISDRONE OUT

Every third image gives the validation tiles, so no scene is on both sides.
"""

import sys
from pathlib import Path

from tiling import write_tiles

from mmdet_omdet.formats import open_data

SIDE = 320


def main(source: str, out: str) -> None:
    data = open_data(source)
    splits = [data.read(name) for name in data.splits]
    records = sorted((r for split in splits for r in split.records), key=lambda r: r.image)
    for name, is_held_out in (('train', False), ('valid', True)):
        own = [record for i, record in enumerate(records) if (i % 3 == 2) == is_held_out]
        write_tiles(Path(out, name), own, splits[0].classes, SIDE)


if __name__ == '__main__':
    main(*sys.argv[1:])
