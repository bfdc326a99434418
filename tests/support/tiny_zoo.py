"""A small target with boxes in varied places, and a zoo of real but very thin detectors."""

import functools
import json

import numpy as np
import torch
import yaml
from PIL import Image
from support.detectors import made_up_weights
from support.layouts import write_file, write_image

from mmdet_omdet.zoo.entries import ZooEntry

_THIN = (
    'model.backbone.depth=18',
    'model.backbone.base_channels=4',
    'model.backbone.stem_channels=4',
    'model.neck.in_channels=[4,8,16,32]',
)
_TWO_STAGE = (
    'model.neck.out_channels=8',
    'model.rpn_head.in_channels=8',
    'model.rpn_head.feat_channels=8',
    'model.roi_head.bbox_roi_extractor.out_channels=8',
    'model.roi_head.bbox_head.in_channels=8',
    'model.roi_head.bbox_head.fc_out_channels=8',
)
_RETINA = (
    'model.neck.out_channels=16',
    'model.bbox_head.in_channels=16',
    'model.bbox_head.feat_channels=8',
)
MODELS = {
    'faster': ('mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py', _THIN + _TWO_STAGE),
    'retina': ('mmdet::retinanet/retinanet_r50_fpn_1x_coco.py', _THIN + _RETINA),
    'mask': ('mmdet::mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py', _THIN + _TWO_STAGE),
}


@functools.cache
def tiny_weights(name):
    config, options = MODELS[name]
    return made_up_weights(ZooEntry(name, config, cfg_options=options))


def tiny_model(folder, model, name=None, weights=None):
    """Write a checkpoint of one of ``MODELS``, and give its entry for a zoo file."""
    config, options = MODELS[model]
    path = folder / f'{model}-{len(list(folder.glob("*.pth")))}.pth'
    torch.save({'state_dict': weights or tiny_weights(model)}, path)
    entry = dict(config=config, checkpoint=str(path), cfg_options=list(options))
    return dict(name=name or model, **entry)


def write_zoo(path, entries):
    return write_file(path, yaml.safe_dump({'models': list(entries)}))


def write_target(root, count=20, classes=('red', 'green', 'blue')):
    """COCO's layout, with ``count`` training images of three sizes, and two for validation."""
    rng = np.random.default_rng(0)
    for split, total in (('train', count), ('val', 2)):
        images, annotations = [], []
        for number in range(total):
            width, height = [(96, 64), (90, 60), (50, 100)][number % 3]
            pixels = rng.integers(60, 120, (height, width, 3)).astype(np.uint8)
            for label in rng.integers(len(classes), size=rng.integers(2, 6)).tolist():
                w, h = rng.integers(8, 30, 2).tolist()
                x, y = int(rng.integers(width - w)), int(rng.integers(height - h))
                pixels[y : y + h, x : x + w, label % 3] = 250
                box = dict(bbox=[x, y, w, h], category_id=label + 1, iscrowd=0, area=w * h)
                annotations.append(dict(id=len(annotations) + 1, image_id=number, **box))
            path = write_image(root / split / f'{split}{number}.png', Image.fromarray(pixels))
            images.append(dict(id=number, file_name=path.name, width=width, height=height))
        categories = [dict(id=label + 1, name=name) for label, name in enumerate(classes)]
        content = dict(images=images, annotations=annotations, categories=categories)
        write_file(root / 'annotations' / f'instances_{split}.json', content)
    return root


def edit_labels(root, edit):
    """Apply ``edit`` to the list of the training split's annotations."""
    path = root / 'annotations' / 'instances_train.json'
    content = json.loads(path.read_bytes())
    edit(content['annotations'])
    write_file(path, content)
