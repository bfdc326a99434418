"""What each rewrite of ``ops/fast`` gains in whole jobs: the time without it over the time with it.

python benchmarks/rewrites.py [JOB...] [--repeats N]

The variants of a job take turns, and the quickest run of each counts. With OMP_NUM_THREADS=1 the
clock is the process's CPU time, which other work on the machine disturbs less.
"""

import argparse
import gc
import os
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch
from weakref import WeakSet

import torch
from detector import DEVICE, Step, mmdet_step

from mmdet_omdet.cli.process_settings import take_over_process
from mmdet_omdet.ops.fast import shared_stages
from mmdet_omdet.ranking.features.joint import describe_jointly
from mmdet_omdet.ranking.features.loading import load_extractor
from mmdet_omdet.zoo.building import quietly
from mmdet_omdet.zoo.entries import read_zoo, select

sys.path.append(str(Path(__file__).parents[1] / 'tests'))
from support.detectors import with_checkpoint

# The functions of the package that do nothing while a rewrite is off.
REWRITES = {
    'Winograd': ['ops.fast.rewrites.use_winograd'],
    'Folding': ['ops.fast.rewrites.fold_resnets', 'ops.fast.rewrites.fold_traced_pairs'],
    'Packed linear': [
        'ops.fast.rewrites.pack_linear_layers',
        'ops.fast.pooled_fpn.pack_linear_layers',
    ],
    'Pooled FPN': ['ops.fast.rewrites.pool_before_fpns'],
    'Shared stages': ['ops.fast.rewrites.share_stages'],
    'Deformable': ['ops.fast.rewrites.sample_by_rows', 'ops.fast.resnet.is_deformable'],
    'Frozen copy': ['models.detector.is_fast'],
}
NONE, ALL = 'None', 'All'


def ranking(zoo: str | None, *names: str) -> Step:
    """The features of ten boxes and of the head score's points, in one image of 640x480."""
    entries = select(read_zoo(zoo), names)
    with tempfile.TemporaryDirectory() as folder:
        entries = entries if zoo else [with_checkpoint(entry, Path(folder)) for entry in entries]
        extractors = [load_extractor(entry, DEVICE) for entry in entries]
    image = torch.randint(256, (1, 3, 480, 640), dtype=torch.uint8)
    corners, points = torch.rand(10, 2) * 200, torch.rand(1, 664, 2) * 480
    boxes = torch.cat([corners, corners + 10 + torch.rand(10, 2) * 250], 1)
    return partial(describe_jointly, extractors, image, [boxes], None, points)


PREDICTING = ['Winograd', 'Folding', 'Packed linear', 'Frozen copy']
# Each job: how to prepare it, and the rewrites that touch it.
JOBS: dict[str, tuple[Callable[[], Step], list[str]]] = {
    'rank-3-detectors': (
        partial(ranking, None, 'faster_rcnn_r50', 'cascade_rcnn_r50', 'retinanet_r50'),
        ['Winograd', 'Folding', 'Packed linear', 'Pooled FPN', 'Shared stages'],
    ),
    'rank-dcn': (partial(ranking, None, 'dcn_r50'), ['Deformable']),
    'rank-resnet18': (partial(ranking, 'hub', 'resnet18'), ['Winograd', 'Folding']),
    'rank-mobilenet': (partial(ranking, 'hub', 'mobilenetv3_large'), ['Folding']),
    'rank-convnext': (partial(ranking, 'hub', 'convnext_tiny'), ['Packed linear']),
    'nano-training': (partial(mmdet_step, 'omdet_nano', (4, 256, 320), 10, True), ['Winograd']),
    'nano-inference': (partial(mmdet_step, 'omdet_nano', (1, 256, 320), 10, False), PREDICTING),
    'r50-training': (partial(mmdet_step, 'omdet_r50', (1, 512, 512), 80, True), ['Winograd']),
    'r50-inference': (partial(mmdet_step, 'omdet_r50', (1, 512, 512), 80, False), PREDICTING),
}


def without(rewrite: str, alike: dict) -> ExitStack:
    """``alike`` keeps one variant's models from sharing stages with those of another."""
    stack = ExitStack()
    stack.enter_context(patch.dict(os.environ, OMDET_FAST=str(int(rewrite != ALL))))
    stack.enter_context(patch.object(shared_stages, '_ALIKE', alike))
    for name in REWRITES.get(rewrite, ()):
        stack.enter_context(patch(f'mmdet_omdet.{name}', lambda *_: False))
    return stack


def measure(prepare: Callable[[], Step], rewrites: list[str], repeats: int) -> dict[str, float]:
    """The seconds without each of ``rewrites``."""
    is_alone = torch.get_num_threads() == 1 and DEVICE.type == 'cpu'
    clock = time.process_time if is_alone else time.perf_counter
    variants, seconds = {}, defaultdict(list)
    for rewrite in rewrites:
        torch.manual_seed(0)
        with without(rewrite, alike := defaultdict(WeakSet)), quietly():
            variants[rewrite] = prepare(), alike
    # The first round warms up, and short jobs get more rounds.
    while len(seconds[NONE]) <= repeats or sum(seconds[NONE][1:]) < repeats / 3:
        for rewrite, (step, alike) in variants.items():
            with without(rewrite, alike):
                start = clock()
                step()
                if DEVICE.type == 'cuda':
                    torch.cuda.synchronize()
                seconds[rewrite].append(clock() - start)
    return {rewrite: min(own[1:]) for rewrite, own in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('jobs', nargs='*', metavar='JOB', help=', '.join(JOBS))
    parser.add_argument('--repeats', type=int, default=3)
    args = parser.parse_args()
    take_over_process()
    columns = [*REWRITES, ALL]
    print('| Job | Time |', ' | '.join(columns), '|\n' + '|---' * (len(columns) + 2) + '|')
    for job in args.jobs or JOBS:
        prepare, rewrites = JOBS[job]
        seconds = measure(prepare, [NONE, *rewrites, ALL], args.repeats)
        gains = (f'{seconds[n] / seconds[NONE]:.2f}x' if n in seconds else '' for n in columns)
        print(f'| `{job}` | {seconds[NONE]:.3f} s |', ' | '.join(gains), '|', flush=True)
        gc.collect()


if __name__ == '__main__':
    main()
