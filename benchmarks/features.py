"""Features for the default zoo against a loop of stock ``extract_feat`` and RoIAlign per model.

python benchmarks/features.py DATA [--images N] [--models NAME...] [--repeats N]

The weights are made up from each model's real config, with equal frozen stems where the published
files have them. Decoding is timed, and loading the models is not. The stock loop takes one image
at a time from two decoding threads, as mmdet's test loaders do. Measuring memory needs Linux.
"""

import argparse
import ctypes
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from mmdet_omdet.cli.process_settings import take_over_process
from mmdet_omdet.formats.discovery.opening import open_data
from mmdet_omdet.formats.records import Record
from mmdet_omdet.ranking.features.batches import decoded, padded
from mmdet_omdet.ranking.features.computing import (
    CPU_BATCH_PIXELS,
    CPU_GROUP_BYTES,
    GPU_BATCH_PIXELS_PER_GB,
    is_full,
)
from mmdet_omdet.ranking.features.joint import describe_jointly
from mmdet_omdet.ranking.features.loading import Extractor, load_extractor
from mmdet_omdet.ranking.resize import Resize
from mmdet_omdet.ranking.sample import Sample, draw_sample
from mmdet_omdet.zoo.entries import ZooEntry, read_zoo, select
from mmdet_omdet.zoo.mmdet_models import read_config

sys.path.append(str(Path(__file__).parents[1] / 'tests'))
from support.detectors import build_detector, made_up_weights, with_checkpoint
from support.stock_features import stock_features

DEVICE = torch.device('cuda' if torch.cuda.is_available() else 'cpu')
Group = dict[ZooEntry, Extractor]
# It gives each model's features of the sample's first image.
Run = Callable[[Sample], list[Tensor]]


def limits() -> tuple[float, int]:
    """The bytes of weights in a group and the pixels in a batch, as ``omdet rank`` has them."""
    if DEVICE.type == 'cpu':
        return CPU_GROUP_BYTES, CPU_BATCH_PIXELS
    free, _ = torch.cuda.mem_get_info()
    return free / 4, int(GPU_BATCH_PIXELS_PER_GB * free / 1e9)


def groups(entries: list[ZooEntry], folder: Path) -> Iterator[Group]:
    group: Group = {}
    group_bytes, _ = limits()
    for entry in entries:
        group[entry] = load_extractor(with_checkpoint(entry, folder), DEVICE)
        if is_full([extractor.weight_bytes for extractor in group.values()], group_bytes):
            yield group
            group.clear()
    if group:
        yield group


def ours(group: Group, with_points: bool) -> Run:
    _, pixels = limits()

    def run(sample: Sample) -> list[Tensor]:
        first = []
        for _, batches in decoded(sample.shards, pixels):
            for batch in batches:
                points = batch.points if with_points else None
                found = describe_jointly(
                    list(group.values()), batch.images, batch.boxes, batch.sizes, points
                )
                features = [own[0].cpu()[: len(batch.boxes[0])] for own in found]
                first = first or features
        return first

    return run


def stock(group: Group) -> Run:
    detectors = []
    for entry, extractor in group.items():
        detector = build_detector(read_config(entry)).eval()
        detector.load_state_dict(made_up_weights(entry))
        detectors.append((detector.to(DEVICE), extractor.strides))

    def scene(record: Record, size: np.ndarray) -> tuple[list[Tensor], list[Tensor]]:
        pixels = cv2.resize(cv2.imread(record.image), size.tolist())
        boxes = record.boxes[~record.ignored] * np.tile(size / [record.width, record.height], 2)
        return [torch.from_numpy(pixels).permute(2, 0, 1).contiguous()], [
            torch.tensor(boxes).float()
        ]

    def run(sample: Sample) -> list[Tensor]:
        records = [record for shard in sample.shards for record in shard.records]
        sizes = [size for shard in sample.shards for size in shard.sizes]
        with ThreadPoolExecutor(2) as pool:
            return [
                [stock_features(*model, *one) for one in pool.map(scene, records, sizes)][0]
                for model in detectors
            ]

    return run


def memory_mb(field: str) -> float:
    lines = Path('/proc/self/status').read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(
    run: Run, warm_up: Sample, sample: Sample, repeats: int
) -> tuple[float, float, list[Tensor]]:
    """The median seconds per image, the peak of working memory in MB, and the run's features."""
    run(warm_up)
    ctypes.CDLL(None).malloc_trim(0)  # Freed memory that is used again would not be counted.
    Path('/proc/self/clear_refs').write_text('5')  # Linux forgets the peak so far.
    before, seconds = memory_mb('VmRSS'), []
    if DEVICE.type == 'cuda':
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated() / 2**20
    for _ in range(repeats):
        start = time.perf_counter()
        features = run(sample)
        seconds.append((time.perf_counter() - start) / len(sample.sizes))
    peak = (
        torch.cuda.max_memory_allocated() / 2**20 if DEVICE.type == 'cuda' else memory_mb('VmHWM')
    )
    return statistics.median(seconds), peak - before, features


def times(theirs: float, own: float) -> str:
    return f'{theirs:7.3f} {own:8.3f} {theirs / own:6.2f}x'


def main() -> None:
    take_over_process()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('data', help='a data set, such as VisDrone')
    parser.add_argument('--images', type=int, default=2 if DEVICE.type == 'cpu' else 24)
    parser.add_argument('--models', nargs='+')
    parser.add_argument('--repeats', type=int, default=3)
    options = parser.parse_args()

    split = open_data(options.data).read_training()
    sample = draw_sample(split, Resize(enlarge=True), options.images)
    # cuDNN chooses its kernels for each shape. A CPU needs only its code paged in.
    warm_up = sample if DEVICE.type == 'cuda' else draw_sample(split, Resize.parse(96), 1)
    print(f'{len(sample.sizes)} images, typically {sample.typical_size}')
    print('stock s   ours s   ratio  stock MB  ours MB    error  models')
    stock_total = our_total = points_total = gflops = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for group in groups(select(read_zoo(), options.models), Path(folder)):
            (our_time, our_peak, got), (their_time, their_peak, wanted) = (
                measure(run, warm_up, sample, options.repeats)
                for run in (ours(group, False), stock(group))
            )
            points_total += measure(ours(group, True), warm_up, sample, options.repeats)[0]
            error = max(
                (a - b).abs().max() / b.abs().max() for a, b in zip(got, wanted, strict=True)
            )
            names = ' '.join(entry.name for entry in group)
            memory = f'{their_peak:9.0f} {our_peak:8.0f}'
            print(f'{times(their_time, our_time)} {memory} {error:8.0e}  {names}', flush=True)
            stock_total, our_total = stock_total + their_time, our_total + our_time
            gflops += sum(model.gflops(*padded(sample.typical_size)) for model in group.values())
    print(f'{times(stock_total, our_total)}  in all, per image')
    print(f"{times(stock_total, points_total)}  with the head score's points")
    print(f'The published models need {gflops:,.0f} GFLOP for a typical image.')


if __name__ == '__main__':
    main()
