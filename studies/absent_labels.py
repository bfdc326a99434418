"""At the default threshold: does a model find what is there, and nothing that is not?

python studies/absent_labels.py MODEL DATA ABSENT...

It is asked for the classes of DATA and for the ABSENT names, on the validation split.
"""

import sys

import numpy as np
import torch
from torchvision.ops import box_iou

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.formats import open_data

THRESHOLD = 0.3


def main(model: str, data: str, *absent: str) -> None:
    split = open_data(data).read_held_out()
    images, labels = [record.image for record in split.records], [*split.classes, *absent]
    results = OmDetInferencer(model)(images, labels, return_datasamples=True)['predictions']
    alarms, hits = [], []
    for record, result in zip(split.records, results, strict=True):
        found = result.pred_instances[result.pred_instances.scores >= THRESHOLD].cpu()
        alarms.append([name in found.label_names for name in absent])
        meets = box_iou(torch.from_numpy(record.boxes), found.bboxes).numpy() >= 0.5
        is_found = (meets & (record.labels[:, None] == found.labels.numpy())).any(1)
        hits += is_found[~record.ignored].tolist()
    print(f'Objects found: {np.mean(hits):.1%}')
    print(f'Images with a box for any absent label: {np.any(alarms, 1).mean():.1%}')
    for name, share in zip(absent, np.mean(alarms, 0), strict=True):
        print(f'  {name}: {share:.1%}')


if __name__ == '__main__':
    main(*sys.argv[1:])
