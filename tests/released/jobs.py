"""The data and the jobs that the release and today's code both run, in the folder of the files.

Nothing here may change without recording again. Each training job takes all images as one batch,
without augmentation, so that its result does not depend on how random numbers are drawn.
"""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.apis.train import train
from mmdet_omdet.cli.main import main

SIZE, IMAGES = 96, 8
CLASSES = dict(shapes=('red', 'green', '青'), things=('tomato', 'lawn', 'sky'))
FINETUNE = '--steps', 20, '--batch-size', 2, '--image-size', SIZE, '--out', 'tuned'
TINY_OMDET = {
    'model.backbone.name': 'resnet18',
    'model.backbone.pretrained': False,
    'model.backbone.options': dict(layers=(1,) * 4, channels=(8,) * 4, zero_init_last=False),
    'model.neck.out_channels': 32,
    'model.roi_head.dim': 32,
    'model.roi_head.num_blocks': 1,
    'model.roi_head.block.feedforward_channels': 32,
    'model.roi_head.dense_proposals.num_queries': 16,
}
PLAIN_PIPELINE = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(SIZE, SIZE), keep_ratio=True),
    dict(type='PackDetInputs'),
]


def write_data(root):
    """Two data sets in COCO's layout, of coloured boxes on noise."""
    random = np.random.RandomState(0)
    for name, classes in CLASSES.items():
        (root / name / 'annotations').mkdir(parents=True)
        for split, count in dict(train=IMAGES, val=2).items():
            (root / name / split).mkdir()
            images, boxes = [], []
            for number in range(count):
                pixels = random.randint(40, 120, (80, 120, 3)).astype(np.uint8)
                for label in range(len(classes)):
                    w, h = random.randint(20, 44, 2).tolist()
                    x, y = random.randint(120 - w), random.randint(80 - h)
                    pixels[y : y + h, x : x + w, label] = 250
                    box = dict(bbox=[x, y, w, h], area=w * h, category_id=label + 1, iscrowd=0)
                    boxes.append(dict(id=len(boxes) + 1, image_id=number, **box))
                Image.fromarray(pixels).save(root / name / split / f'{split}{number}.png')
                images.append(
                    dict(id=number, file_name=f'{split}{number}.png', width=120, height=80)
                )
            categories = [dict(id=label, name=text) for label, text in enumerate(classes, 1)]
            content = json.dumps(dict(images=images, annotations=boxes, categories=categories))
            (root / name / 'annotations' / f'instances_{split}.json').write_text(content)


def omdet(*arguments):
    assert main([str(argument) for argument in arguments]) == 0


def detect(model, labels=None, **options):
    """Rows of label, score and box for one held-out image, best first."""
    inferencer = OmDetInferencer(model, device='cpu', show_progress=False, **options)
    (found,) = inferencer('shapes/val/val0.png', labels)['predictions']
    rows = zip(found['label_names'], found['scores'], found['bboxes'], strict=True)
    return [[label, score, *box] for label, score, box in rows]


def train_omdet(steps, work_dir='omdet', data='shapes', changes=TINY_OMDET, **options):
    changes = changes | {'train_dataloader.dataset.pipeline': PLAIN_PIPELINE}
    options |= dict(data=[data], size=SIZE, batch_size=IMAGES, cfg_options=changes)
    train('omdet_nano', work_dir=work_dir, steps=steps, **options)


def train_generated(config, work_dir, *options):
    changes = ['train_dataloader.dataset.pipeline.2.prob=0.0']
    changes += [f'{role}_dataloader.num_workers=0' for role in ('train', 'val')]
    options += ('--batch-size', IMAGES, '--cfg-options', *changes)
    omdet('train', config, '--work-dir', work_dir, *options)
    return detect(work_dir)


def rank(out, *options):
    job = '--target', 'shapes', '--zoo', 'zoo/zoo.yaml', '--image-size', SIZE, '--device', 'cpu'
    omdet('rank', *job, '--out', out, *options)
    return json.loads(Path(out, 'ranking.json').read_bytes())


def finetune(*options):
    omdet('finetune', '--target', 'shapes', '--zoo', 'zoo/zoo.yaml', *FINETUNE, *options)


def resumed():
    train_omdet(6, resume=True)
    return detect('omdet')


DETECTIONS = {
    'OmDet': lambda: detect('omdet/model.pth'),
    'OmDet with a new word': lambda: detect('omdet/model.pth', ['green', 'traffic light']),
    'prompt': lambda: detect('omdet/model.pth', prompt='prompted/prompt.pth'),
    'standard detector': lambda: detect('tuned/resnet/seed_0/model.pth'),
    'stock detector': lambda: detect('stock/model.pth'),
}
TRAININGS = {
    'config of a stock detector': lambda: train_generated('ranked/finetune_retina.py', 'again'),
    'config of the standard detector': lambda: train_generated(
        'tuned/resnet/config.py', 'further', '--steps', 3, '--from', 'tuned/resnet/seed_0/model.pth'
    ),
    'resumed': resumed,
}
