"""Can each family of hub detectors learn a few images by heart? From tiny random weights.

PYTHONPATH=tests python studies/overfit.py --out studies/results/overfit.csv
"""

import argparse
import csv
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw
from support.hub_detectors import FAMILIES, save_detector

from mmdet_omdet.apis.test import test
from mmdet_omdet.apis.train import train

COLOURS = ('red', 'green')
# Each image has a red and a green box: left, top, width and height as shares of its sides.
BOXES = (
    ((0.05, 0.1, 0.3, 0.5), (0.5, 0.4, 0.4, 0.5)),
    ((0.6, 0.05, 0.35, 0.4), (0.1, 0.3, 0.3, 0.6)),
    ((0.3, 0.55, 0.5, 0.4), (0.1, 0.05, 0.4, 0.35)),
)
SIZE = (96, 64)


def write_images(root: Path) -> Path:
    """A YOLO data set. Its validation split is not looked at."""
    for split, scenes in dict(train=BOXES, val=[BOXES[0][::-1]]).items():
        for kind in ('images', 'labels'):
            (root / kind / split).mkdir(parents=True)
        for number, boxes in enumerate(scenes):
            image, lines = Image.new('RGB', SIZE, 'grey'), []
            for label, (left, top, width, height) in enumerate(boxes):
                corners = zip((left, top, left + width, top + height), SIZE * 2, strict=True)
                ImageDraw.Draw(image).rectangle([a * b for a, b in corners], COLOURS[label])
                lines.append(f'{label} {left + width / 2} {top + height / 2} {width} {height}\n')
            image.save(root / 'images' / split / f'{split}{number}.png')
            (root / 'labels' / split / f'{split}{number}.txt').write_text(''.join(lines))
    (root / 'data.yaml').write_text(f'train: images/train\nval: images/val\nnames: {list(COLOURS)}')
    return root


def overfit(family: str, data: Path, folder: Path, steps: int) -> list[float]:
    """AP50 on the training images before and after, and AP after."""
    save_detector(family, folder / 'start')
    changes = {f'{role}_dataloader.num_workers': 0 for role in ('train', 'val')}
    changes['train_dataloader.dataset.pipeline'] = [
        dict(type='LoadImageFromFile'),
        dict(type='PackDetInputs'),
    ]
    changes['optim_wrapper.optimizer.lr'] = 1.5e-3  # Random weights have everything to learn.
    changes['optim_wrapper.paramwise_cfg'] = None
    changes['train_cfg.schedule'] = dict(decay_at=(), linear_from=0.5)
    job = dict(data=[data], steps=steps, batch_size=len(BOXES), cfg_options=changes)
    train('pretrained', start=folder / 'start', work_dir=folder / 'run', **job)
    (before,), (after,) = (
        test(folder / name, [data], split='train').values() for name in ('start', 'run')
    )
    return [round(figure, 2) for figure in (before['AP50'], after['AP50'], after['AP'])]


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--families', nargs='+', default=list(FAMILIES))
    parser.add_argument('--steps', type=int, default=300)
    parser.add_argument('--out', type=Path, required=True)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, args.out.open('w', newline='') as file:
        table, images = csv.writer(file, lineterminator='\n'), write_images(Path(scratch, 'data'))
        table.writerow(['family', 'steps', 'AP50_before', 'AP50', 'AP'])
        for name in args.families:
            table.writerow(
                [name, args.steps, *overfit(name, images, Path(scratch, name), args.steps)]
            )
            file.flush()
