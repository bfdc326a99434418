"""Pool PASCAL VOC and COCO photographs into one data set with VOC's 20 classes.

python studies/everyday.py VOC COCO OUT

COCO's other classes become background, and images without an object are left out. Every third image
is for validation.
"""

import sys
from pathlib import Path

from coco_files import write_records

from mmdet_omdet.formats import open_data

# VOC's name for each class that COCO calls otherwise.
RENAMED = {
    'airplane': 'aeroplane',
    'couch': 'sofa',
    'dining table': 'diningtable',
    'motorcycle': 'motorbike',
    'potted plant': 'pottedplant',
    'tv': 'tvmonitor',
}


def main(voc: str, coco: str, out: str) -> None:
    splits = [data.read(name) for data in map(open_data, (voc, coco)) for name in data.splits]
    classes = sorted(splits[0].classes)
    labelled = []
    for split in splits:
        names = [RENAMED.get(name, name) for name in split.classes]
        for record in sorted(split.records, key=lambda record: record.image):
            if any(names[label] in classes for label in record.labels[~record.ignored]):
                labelled.append((record, names))
    training = [pair for index, pair in enumerate(labelled) if index % 3 != 2]
    write_records(Path(out, 'train'), training, classes)
    write_records(Path(out, 'valid'), labelled[2::3], classes)


if __name__ == '__main__':
    main(*sys.argv[1:])
