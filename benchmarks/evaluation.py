"""AP from 300 detections in each image, beside mmdet's CocoMetric, which calls pycocotools.

python benchmarks/evaluation.py [--images 500 5000] [--repeats 1] [--alone]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from _photos import CLASSES, write_photos
from _side_by_side import Job, compare
from mmengine.registry import init_default_scope

from mmdet_omdet.datasets.mixture import OmDetMixture
from mmdet_omdet.evaluation.metric import OmDetMetric
from mmdet_omdet.formats import Record

DETECTIONS = 300


def detections(record: Record, random: np.random.Generator) -> dict[str, torch.Tensor]:
    """Boxes around the objects, a third of them of the right class; nearer ones score higher."""
    near = random.integers(len(record.boxes), size=DETECTIONS)
    spread = random.uniform(1, 60, DETECTIONS)
    corners = record.boxes[near] + random.normal(size=(DETECTIONS, 4)) * spread[:, None]
    strays = random.integers(len(CLASSES), size=DETECTIONS)
    is_right = random.random(DETECTIONS) < 1 / 3
    return dict(
        bboxes=torch.tensor(np.sort(corners.reshape(-1, 2, 2), 1).reshape(-1, 4)).float(),
        scores=torch.tensor(random.random(DETECTIONS) / spread * (0.2 + is_right)).float(),
        labels=torch.tensor(np.where(is_right, record.labels[near], strays)),
    )


def evaluation(file: Path, stock: bool) -> Job:
    from mmdet.evaluation import CocoMetric

    init_default_scope('mmdet')
    data, random = OmDetMixture(sources=[str(file)], split='all'), np.random.default_rng(0)
    samples = [data.get_data_info(index) for index in range(len(data))]
    for sample in samples:
        sample.update(
            pred_instances=detections(sample['record'], random),
            img_id=int(Path(sample['img_path']).stem),
            ori_shape=(sample['height'], sample['width']),
        )

    def run() -> str:
        metric = CocoMetric(str(file)) if stock else OmDetMetric()
        metric.dataset_meta = data.metainfo
        metric.process({}, samples)
        figures = metric.evaluate(len(samples))
        return f'AP {next(v for key, v in figures.items() if key.endswith("AP")):.3f}'

    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--images', type=int, nargs='+', default=[500, 5000])
    parser.add_argument('--repeats', type=int, default=1)
    parser.add_argument('--alone', action='store_true', help='without the peer')
    args = parser.parse_args()
    for count in args.images:
        with tempfile.TemporaryDirectory() as scratch:
            file = write_photos(Path(scratch), count)
            contenders = dict(ours=partial(evaluation, file, False))
            if not args.alone:
                contenders['CocoMetric'] = partial(evaluation, file, True)
            compare(f'{count:,} images', contenders, args.repeats, warm_up=False)


if __name__ == '__main__':
    main()
