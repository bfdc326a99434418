"""Time to accuracy: omdet_nano in a tenth of the time that stock Sparse R-CNN gets.

python benchmarks/accuracy.py DATA [--minutes N] [--rates LR...]

The peer has the same backbone and image size, its own batch of two and mirroring, and three of its
six stages, which doubles its steps. It trains once for each learning rate, and the best on the
validation split is its result.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mmdet
from mmengine.config import Config

from mmdet_omdet.apis.configs import load_config
from mmdet_omdet.formats import open_data

SPARSE_RCNN = (
    Path(mmdet.__file__).parent / '.mim/configs/sparse_rcnn/sparse-rcnn_r50_fpn_1x_coco.py'
)
STAGES = 3


def write_peer(data: str, rate: float, path: Path) -> Path:
    """omdet_nano's config, with stock Sparse R-CNN as its model."""
    config, stock = load_config('omdet_nano'), Config.fromfile(SPARSE_RCNN)
    classes = sorted(open_data(data).read_training().classes)
    model = stock.model
    model.backbone = dict(config.model.backbone, out_indices=(1, 2, 3, 4))
    model.neck.in_channels = [64, 128, 256, 512]
    heads = [dict(head, num_classes=len(classes)) for head in model.roi_head.bbox_head[:STAGES]]
    model.roi_head.update(num_stages=STAGES, stage_loss_weights=[1] * STAGES, bbox_head=heads)
    model.train_cfg.rcnn = model.train_cfg.rcnn[:STAGES]
    config.model, config.optim_wrapper = model, stock.optim_wrapper
    config.optim_wrapper.optimizer.lr = rate
    config.train_dataloader.batch_size = stock.train_dataloader.batch_size
    dataset, ours = config.train_dataloader.dataset, ('TaskSampler', 'RandomZoom')
    dataset.pipeline = [step for step in dataset.pipeline if step['type'] not in ours]
    dataset.sources = [dict(path=data, classes=classes)]
    config.val_dataloader.dataset.sources = [dict(path=data)]
    config.val_evaluator.classes, config.test_dataloader = classes, config.val_dataloader
    config.dump(path)
    return path


def run(name: str, work_dir: Path, *arguments: object) -> float:
    """Train as a user does, and give the AP on the validation split."""
    command = [sys.executable, '-m', 'mmdet_omdet', 'train', '--work-dir', work_dir, *arguments]
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    (figures,) = json.loads((work_dir / 'metrics.json').read_bytes()).values()
    print(f'{name:24} {time.perf_counter() - start:5.0f} s  AP {figures["AP"]:.3f}', flush=True)
    return figures['AP']


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('data')
    parser.add_argument('--minutes', type=float, default=10, help="the peer's time")
    parser.add_argument('--rates', type=float, nargs='+', default=[5e-5, 1.5e-4, 4e-4])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        own = ('omdet_nano', '--data', options.data, '--minutes', options.minutes / 10)
        ours = run('omdet_nano', folder / 'ours', *own)
        theirs = max(
            run(
                f'Sparse R-CNN, {rate:g}',
                folder / str(rate),
                *(write_peer(options.data, rate, folder / 'peer.py'), '--minutes', options.minutes),
            )
            for rate in options.rates
        )
    print(f"In a tenth of the time, AP {ours:.3f} against the peer's best, {theirs:.3f}.")


if __name__ == '__main__':
    main()
