"""Features for the default zoo against a loop of stock ``extract_feat`` and RoIAlign per model.

python benchmarks/features.py DATA [--images N] [--models NAME...] [--repeats N] [--device D]

The weights are made up from each model's real config, with equal frozen stems where the published
files have them. Both sides get the same decoded images, and loading the models is not timed.
Measuring memory needs Linux.
"""

import argparse
import ctypes
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from mmdet_omdet.formats.discovery import open_data
from mmdet_omdet.formats.images import load_image
from mmdet_omdet.ranking.batches import padded
from mmdet_omdet.ranking.extraction.joint import extract_jointly
from mmdet_omdet.ranking.extraction.loading import Extractor, load_extractor
from mmdet_omdet.ranking.extraction.mmdet_models import read_config
from mmdet_omdet.ranking.features import CPU_GROUP_BYTES, is_full
from mmdet_omdet.ranking.resize import Resize
from mmdet_omdet.ranking.zoo import ZooEntry, read_zoo, select

sys.path.append(str(Path(__file__).parents[1] / 'tests'))
from support.detectors import build_detector, made_up_weights, with_checkpoint
from support.stock_features import stock_features

Scene = tuple[Tensor, Tensor]
Group = dict[ZooEntry, Extractor]


def read_scenes(data: str, count: int) -> list[Scene]:
    """The first images with boxes, as (3, H, W) bytes at 1333x800."""
    scenes = []
    records = [record for record in open_data(data).read_training().records if len(record.boxes)]
    for record in records[:count]:
        size = np.array([[record.width, record.height]])
        new_size = Resize(enlarge=True).apply(size)
        pixels = cv2.resize(load_image(record), new_size[0].tolist())
        boxes = record.boxes[~record.ignored] * np.tile(new_size / size, 2)
        scenes.append((torch.from_numpy(pixels).permute(2, 0, 1), torch.from_numpy(boxes).float()))
    return scenes


def groups(entries: list[ZooEntry], folder: Path, device: str) -> Iterator[Group]:
    """As many models at a time as ``omdet rank`` holds on a CPU."""
    group: Group = {}
    for entry in entries:
        group[entry] = load_extractor(with_checkpoint(entry, folder), device)
        if is_full([extractor.weight_bytes for extractor in group.values()], CPU_GROUP_BYTES):
            yield group
            group.clear()
    if group:
        yield group


def ours(group: Group) -> Callable[[Scene], list[Tensor]]:
    def run(scene: Scene) -> list[Tensor]:
        image, boxes = scene
        _, height, width = image.shape
        full_height, full_width = padded((width, height))
        batch = F.pad(image, (0, full_width - width, 0, full_height - height))[None]
        features = extract_jointly(list(group.values()), batch, [boxes], [(height, width)])
        return [own.cpu() for own in features]

    return run


def stock(group: Group, device: str) -> Callable[[Scene], list[Tensor]]:
    detectors = []
    for entry, extractor in group.items():
        detector = build_detector(read_config(entry)).eval()
        detector.load_state_dict(made_up_weights(entry))
        detectors.append((detector.to(device), extractor.strides))

    def run(scene: Scene) -> list[Tensor]:
        image, boxes = scene
        return [stock_features(*model, [image.contiguous()], [boxes]) for model in detectors]

    return run


def memory_mb(field: str) -> float:
    lines = Path('/proc/self/status').read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(
    run: Callable[[Scene], list[Tensor]], scenes: list[Scene], repeats: int
) -> tuple[float, float, list[Tensor]]:
    """The median seconds per image, the peak of working memory in MB, and the last features."""
    image, boxes = scenes[0]
    run((image[:, :96, :96], boxes))  # Warm-up.
    ctypes.CDLL(None).malloc_trim(0)  # Freed memory that is used again would not be counted.
    Path('/proc/self/clear_refs').write_text('5')  # Linux forgets the peak so far.
    before, seconds = memory_mb('VmRSS'), []
    for _ in range(repeats):
        start = time.perf_counter()
        features = [run(scene) for scene in scenes]
        seconds.append((time.perf_counter() - start) / len(scenes))
    return statistics.median(seconds), memory_mb('VmHWM') - before, features[-1]


def times(theirs: float, own: float) -> str:
    return f'{theirs:7.2f} {own:8.2f} {theirs / own:6.2f}x'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('data', help='a data set, such as VisDrone')
    parser.add_argument('--images', type=int, default=2)
    parser.add_argument('--models', nargs='+')
    parser.add_argument('--repeats', type=int, default=3)
    parser.add_argument('--device', default='cpu')
    options = parser.parse_args()

    scenes = read_scenes(options.data, options.images)
    print(
        *(f'{image.shape[2]}x{image.shape[1]} with {len(boxes)} boxes;' for image, boxes in scenes)
    )
    print('stock s   ours s   ratio  stock MB  ours MB    error  models')
    stock_total = our_total = gflops = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for group in groups(select(read_zoo(), options.models), Path(folder), options.device):
            our_time, our_peak, got = measure(ours(group), scenes, options.repeats)
            their_time, their_peak, wanted = measure(
                stock(group, options.device), scenes, options.repeats
            )
            error = max(
                (a - b).abs().max() / b.abs().max() for a, b in zip(got, wanted, strict=True)
            )
            names = ' '.join(entry.name for entry in group)
            memory = f'{their_peak:9.0f} {our_peak:8.0f}'
            print(f'{times(their_time, our_time)} {memory} {error:8.0e}  {names}', flush=True)
            stock_total, our_total = stock_total + their_time, our_total + our_time
            gflops += sum(
                model.gflops(*padded(scenes[0][0].shape[:0:-1])) for model in group.values()
            )
    print(f'{times(stock_total, our_total)}  in all, per image')
    print(f'The published models need {gflops:,.0f} GFLOP for the first image.')


if __name__ == '__main__':
    main()
