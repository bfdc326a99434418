"""The training loader with one worker, beside mmdet's CocoDataset with the same augmentation.

    python benchmarks/loader.py [--repeats 3]

More workers multiply the rate, until the training process, which has to receive every image and
also drive the GPU, has no time left. So its share is given too.
"""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
from _photos import CLASSES, write_photos
from _side_by_side import Job, compare
from mmengine.registry import init_default_scope
from mmengine.runner import Runner

from mmdet_omdet.apis.configs import load_config
from mmdet_omdet.engine.runner import OmDetRunner

SETS = {(640, 480): 160, (2000, 1500): 40}
STOCK_STEPS = dict(TaskSampler=dict(type='LoadAnnotations'), TextSafeFlip=dict(type='RandomFlip'))


def epoch(file: Path, config: str, stock: bool) -> Job:
    init_default_scope('mmdet')
    cv2.setNumThreads(0)
    options = load_config(config).train_dataloader
    options.update(batch_size=8, num_workers=1, persistent_workers=True)
    options.dataset.update(sources=[str(file)], split='all')
    if stock:
        steps = [step | STOCK_STEPS.get(step['type'], {}) for step in options.dataset.pipeline]
        options.sampler = dict(type='DefaultSampler')
        options.dataset = dict(
            type='CocoDataset',
            ann_file=str(file),
            data_prefix=dict(img=str(file.parent / 'images')),
            metainfo=dict(classes=CLASSES),
            pipeline=[{k: v for k, v in step.items() if k != 'max_labels'} for step in steps],
        )
    loader = (Runner if stock else OmDetRunner).build_dataloader(options, seed=0)
    rates = []

    def run() -> str:
        start, own_start = time.perf_counter(), time.process_time()
        count = sum(len(batch['inputs']) for batch in loader)
        rates.append(count / (time.perf_counter() - start))
        own = 1000 * (time.process_time() - own_start) / count
        later = statistics.median(rates[1:] or rates)
        return f'{later:4.0f} images/s, {rates[0]:3.0f} in epoch 1; {own:.2f} ms each to receive'

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--repeats', type=int, default=3)
    args = parser.parse_args()
    for size, count in SETS.items():
        with tempfile.TemporaryDirectory() as scratch:
            file = write_photos(Path(scratch), count, size)
            for config in ('omdet_nano', 'omdet_b'):
                job = partial(epoch, file, config)
                contenders = dict(ours=partial(job, False), mmdet=partial(job, True))
                compare(f'{config}, {count} images of {size}', contenders, args.repeats)


if __name__ == '__main__':
    main()
