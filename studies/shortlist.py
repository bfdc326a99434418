"""Whether AP holds when labels are shortlisted, on generated data with 360 classes.

python studies/shortlist.py OUT [--jobs N] [--seeds N]

A class is one of 36 characters in one of 10 colours. With K = 24 that is 15 tasks for each image,
about as many as LVIS's 1,203 labels make with K = 80.
"""

import string
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from coco_files import write_split
from matplotlib.colors import to_rgb
from trials import Figures, arguments, run_all

COLOURS = ('red', 'green', 'blue', 'yellow', 'purple', 'orange', 'cyan', 'pink', 'white', 'brown')
CLASSES = list(product(COLOURS, string.ascii_uppercase + string.digits))
CELL, CELLS, K = 42, 3, 24
STEPS, BATCH_SIZE = 1500, 8
# No mirroring, which would spoil the characters, and no zoom.
PLAIN = {
    'train_dataloader.dataset.pipeline.3.prob': 0.0,
    'train_dataloader.dataset.pipeline.4.prob': 0.0,
}
# Under AdamW alone, learned proposals are still far from telling the characters apart at the end.
ADAMW = {
    'optim_wrapper.optimizer': dict(lr=1e-3, orthogonal=False),
    'optim_wrapper.paramwise_cfg': None,
}
DENSE = {'model.roi_head.dense_proposals.num_queries': 16}
LEARNED = {
    'model.rpn_head': dict(
        _delete_=True, type='EmbeddingRPNHead', num_proposals=16, proposal_feature_channel=96
    ),
    'model.roi_head.dense_proposals': None,
    'model.roi_head.num_blocks': 6,
}


def draw(path: Path, random: np.random.Generator) -> tuple:
    pixels = random.integers(60, size=(CELL * CELLS, CELL * CELLS, 3), dtype=np.uint8)
    cells = random.choice(CELLS**2, random.integers(3, 8), replace=False)
    labels, boxes = random.integers(len(CLASSES), size=len(cells)), []
    for cell, label in zip(cells, labels, strict=True):
        (colour, character), scale = CLASSES[label], random.uniform(0.9, 1.2)
        mask = np.zeros(pixels.shape[:2], np.uint8)
        corner = np.array(divmod(cell, CELLS)) * CELL + [4, CELL - 10] + random.integers(6, size=2)
        cv2.putText(mask, character, corner.tolist(), cv2.FONT_HERSHEY_SIMPLEX, scale, 255, 3)
        pixels[mask > 127] = np.array(to_rgb(colour)[::-1]) * 255
        x, y, width, height = cv2.boundingRect(mask)
        boxes.append([x - 3, y - 3, x + width + 3, y + height + 3])
    cv2.imwrite(str(path), pixels)
    return path.name, np.array(boxes), labels, np.zeros(len(labels), bool)


def write_data(folder: Path) -> Path:
    random = np.random.default_rng(0)
    for split, count in (('train', 3000), ('valid', 200), ('test', 200)):
        (folder / split).mkdir(parents=True, exist_ok=True)
        scenes = [draw(folder / split / f'{number}.jpg', random) for number in range(count)]
        write_split(folder / split, scenes, [' '.join(words) for words in CLASSES])
    return folder


def trial(data: Path, folder: Path, proposals: str, optimiser: str, seed: int) -> Figures:
    from mmdet_omdet.apis.test import test
    from mmdet_omdet.apis.train import train

    changes = {'model.roi_head.max_labels': K, 'train_dataloader.dataset.pipeline.1.max_labels': K}
    changes |= PLAIN | (LEARNED if proposals == 'learned' else DENSE)
    changes |= ADAMW if optimiser == 'AdamW' else {}
    options = dict(steps=STEPS, batch_size=BATCH_SIZE, size=CELL * CELLS, seed=seed, resume=True)
    train('omdet_nano', data=[data], work_dir=folder, cfg_options=changes, **options)
    results = {
        name: test(folder, [data], split='test', cfg_options={'model.test_cfg.rcnn.shortlist': on})
        for name, on in (('all tasks', False), ('shortlisted', True))
    }
    return {name: figures[data.name]['AP'] for name, figures in results.items()}


if __name__ == '__main__':
    args = arguments(__doc__)
    models = [('dense', 'AdamW'), ('learned', 'MuonAdamW'), ('learned', 'AdamW')]
    cases = [(*model, seed) for model in models for seed in range(args.seeds)]
    one = partial(trial, write_data(args.out / 'characters'))
    run_all(one, ('proposals', 'optimiser', 'seed'), cases, args.out, args.jobs)
