"""OmDet against mmdet's Sparse R-CNN, and against Grounding DINO and OmDet-Turbo in transformers.

python benchmarks/detector.py [CASE...] [--repeats N]

Weights are random, which changes no time. On a CPU each contender runs in a process of its own, so
that its peak memory is its own. OMDET_PRECISION=float32 compares float32 with float32.
"""

import argparse
import gc
import math
import multiprocessing
import resource
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from mmdet_omdet.cli.process_settings import take_over_process
from mmdet_omdet.ops.precision import fast_dtype  # Stock mmdet needs the package's ops, too.

DEVICE = torch.device('cuda' if torch.cuda.is_available() else 'cpu')
SPARSE_RCNN = 'sparse_rcnn/sparse-rcnn_r50_fpn_300-proposals_crop-ms-480-800-3x_coco.py'
R50_BATCH = (5, 800, 1216) if DEVICE.type == 'cuda' else (2, 512, 512)
WARM_UP, REPEATS = (5, 20) if DEVICE.type == 'cuda' else (1, 3)
Step = Callable[[], Any]


def mmdet_step(
    name: str, shape: tuple[int, int, int], labels: int, training: bool, shortlist: bool = True
) -> Step:
    """From uint8 images to detections, or through matching, backward pass and AdamW."""
    import mmdet
    from mmdet.registry import MODELS
    from mmdet.structures import DetDataSample
    from mmengine.config import Config, ConfigDict
    from mmengine.optim import build_optim_wrapper
    from mmengine.registry import init_default_scope
    from mmengine.structures import InstanceData

    from mmdet_omdet.apis.configs import load_config
    from mmdet_omdet.models.interface import detector_of
    from mmdet_omdet.zoo.building import without_downloads

    init_default_scope('mmdet')
    if name == SPARSE_RCNN:
        config = Config.fromfile(Path(mmdet.__file__).parent / '.mim' / 'configs' / name)
    else:
        config = load_config(name)
        config.model.roi_head.text_encoder.tower_dim = 512
        config.model.test_cfg.rcnn.shortlist = shortlist
    model = MODELS.build(ConfigDict(without_downloads(config.model))).to(DEVICE).train(training)
    # Boxes of all sizes that blocks move a little, as in a trained model.
    if model.with_rpn:
        model.rpn_head.init_proposal_bboxes.weight.data.uniform_(0.05, 0.8)
    for key, parameter in model.named_parameters():
        if 'fc_reg' in key:
            parameter.data.normal_(std=0.002)
    names = [f'label {number}' for number in range(labels)]
    if (detector := detector_of(model)).reads_names:
        encoder = detector.text_encoder
        encoder.store(names, torch.randn(labels, 512))

    count, *size = shape
    corners = torch.rand(8, 2) * min(300, min(size) - 99)
    truth = InstanceData(bboxes=torch.cat([corners, corners + 99], 1), labels=torch.arange(8))
    meta = dict(img_shape=tuple(size), ori_shape=tuple(size), scale_factor=(1, 1), text=names)
    images = list(torch.randint(256, (count, 3, *size), dtype=torch.uint8))

    def batch() -> dict:
        samples = [DetDataSample(metainfo=meta, gt_instances=truth) for _ in images]
        return dict(inputs=images, data_samples=samples)

    if training:
        optimiser = build_optim_wrapper(model, config.optim_wrapper)
        return lambda: model.train_step(batch(), optimiser)
    return torch.no_grad()(lambda: model.test_step(batch()))


def grounding_dino_step() -> Step:
    """One prompt of 80 names: about two tokens and a full stop each, within its 256 tokens."""
    from transformers import GroundingDinoConfig, GroundingDinoForObjectDetection

    model = GroundingDinoForObjectDetection(GroundingDinoConfig()).to(DEVICE).eval()
    ids = torch.tensor([[101, *[3000, 1012, 3001, 3002, 1012] * 40, 102]], device=DEVICE)
    return torch.no_grad()(partial(model, torch.randn(1, 3, 640, 640, device=DEVICE), ids))


def omdet_turbo_step(labels: int) -> Step:
    """With its cache of label features, which the warm-up fills."""
    from transformers import OmDetTurboConfig, OmDetTurboForObjectDetection

    config = OmDetTurboConfig(cache_size=2 * labels)
    model = OmDetTurboForObjectDetection(config).to(DEVICE).eval()
    names, task = (torch.randint(1, 40000, s, device=DEVICE) for s in ((labels, 4), (1, 77)))
    words = names, torch.ones_like(names), task, torch.ones_like(task), torch.tensor([labels])
    return torch.no_grad()(partial(model, torch.randn(1, 3, 640, 640, device=DEVICE), *words))


def r50_case(training: bool) -> dict[str, tuple[Callable[[], Step], int]]:
    configs = {'ours': 'omdet_r50', 'Sparse R-CNN': SPARSE_RCNN}
    shape = R50_BATCH if training or DEVICE.type == 'cpu' else (1, *R50_BATCH[1:])
    return {k: (partial(mmdet_step, v, shape, 80, training), 1) for k, v in configs.items()}


def own_contenders(
    name: str, shape: tuple[int, int, int], labels: int
) -> dict[str, tuple[Callable[[], Step], int]]:
    step = partial(mmdet_step, name, shape, labels, False)
    in_chunks = {'ours, in chunks': (partial(step, shortlist=False), 1)}
    return {'ours': (step, 1)} | (in_chunks if labels > 80 else {})


def open_vocabulary_case(labels: int) -> dict[str, tuple[Callable[[], Step], int]]:
    return {
        **own_contenders('omdet_t', (1, 640, 640), labels),
        'Grounding DINO-T': (grounding_dino_step, math.ceil(labels / 80)),
        'OmDet-Turbo-T': (partial(omdet_turbo_step, labels), 1),
    }


# Each contender: how to make its step, and how many such steps the job takes.
CASES = {
    'r50-inference': r50_case(training=False),
    'r50-training': r50_case(training=True),
    '80-labels': open_vocabulary_case(80),
    '1203-labels': open_vocabulary_case(1203),
}
if DEVICE.type == 'cuda':
    CASES |= {f'b-{n}-labels': own_contenders('omdet_b', (1, 800, 1216), n) for n in (80, 1203)}


def median_seconds(step: Step, repeats: int) -> float:
    seconds = []
    for _ in range(WARM_UP + repeats):
        start = time.perf_counter()
        step()
        if DEVICE.type == 'cuda':
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[WARM_UP:])


def measure(case: str, contender: str, repeats: int) -> tuple[float, float]:
    """The median seconds after the warm-up, and the peak memory in GB."""
    if contender.startswith('ours'):
        take_over_process()
    torch.manual_seed(0)
    if DEVICE.type == 'cuda':
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    make, passes = CASES[case][contender]
    seconds = median_seconds(make(), repeats)
    on_cpu = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    peak = torch.cuda.max_memory_allocated() if DEVICE.type == 'cuda' else on_cpu
    return passes * seconds, peak / 1e9


def matrix_limit() -> str:
    """How fast this machine multiplies large matrices, in the type that OmDet computes in."""
    side, dtype = 8192 if DEVICE.type == 'cuda' else 2048, fast_dtype(DEVICE)
    matrix = torch.randn(side, side, device=DEVICE, dtype=dtype)
    rate = 2 * side**3 / median_seconds(lambda: matrix @ matrix, 10)
    return f'Matrix products in {dtype}: {rate / 1e9:,.0f} GFLOP/s'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('cases', nargs='*', metavar='CASE', help=', '.join(CASES))
    parser.add_argument('--repeats', type=int, default=REPEATS)
    args = parser.parse_args()
    print(matrix_limit())
    with multiprocessing.get_context('spawn').Pool(1, maxtasksperchild=1) as pool:
        for case in args.cases or CASES:
            times = []
            for contender in CASES[case]:
                job = (case, contender, args.repeats)
                seconds, peak = pool.apply(measure, job) if DEVICE.type == 'cpu' else measure(*job)
                times.append(seconds)
                figures = f'{1000 * seconds:9.1f} ms {peak:5.1f} GB {seconds / times[0]:5.2f}x ours'
                print(f'{case:14} {contender:17} {figures}', flush=True)


if __name__ == '__main__':
    main()
