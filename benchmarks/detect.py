"""``omdet detect`` on a folder, beside mmdet's DetInferencer around the same omdet_nano.

    python benchmarks/detect.py [--repeats 3]

Both decode, detect, and write JSON and a picture with about 20 boxes. Loading is not timed.
"""

import argparse
import itertools
import tempfile
from functools import partial
from pathlib import Path

import torch
from _model import write_model
from _photos import write_photos
from _side_by_side import Job, compare, in_child
from mmengine.config import Config
from mmengine.dataset import pseudo_collate

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.apis.detect import detect
from mmdet_omdet.cli.process_settings import take_over_process
from mmdet_omdet.formats import load_image

SETS = {(640, 480): 32, (2000, 1500): 16}
BOXES = 20


def threshold(run: Path, images: Path) -> float:
    return OmDetInferencer(run)(images / '0.jpg')['predictions'][0]['scores'][BOXES]


def ours(run: Path, images: Path, score: float) -> Job:
    inferencer = OmDetInferencer(run)
    folders = (Path(tempfile.mkdtemp(dir=images.parent)) for _ in itertools.count())  # no reuse
    return lambda: f'{detect(inferencer, [images], next(folders), score_thr=score)} boxes'


def stock(run: Path, images: Path, score: float) -> Job:
    from mmdet.apis import DetInferencer

    config = Config.fromfile(next(run.glob('*/config.py')))
    config.visualizer.name = 'stock'
    inferencer = DetInferencer(config, str(run / 'model.pth'), show_progress=False)
    options = dict(out_dir=str(images.parent / 'stock'), no_save_pred=False, pred_score_thr=score)

    def job() -> None:
        inferencer(str(images), batch_size=4, **options)

    return job


def model_alone(run: Path, images: Path, score: float) -> Job:
    inferencer, samples = OmDetInferencer(run), []
    for pixels in map(load_image, images.iterdir()):
        shapes = dict.fromkeys(('img_shape', 'ori_shape'), pixels.shape[:2])
        samples.append(inferencer.pipeline(dict(shapes, img=pixels, text=inferencer.labels)))

    @torch.no_grad()
    def job() -> None:
        for start in range(0, len(samples), 4):
            inferencer.model.test_step(pseudo_collate(samples[start : start + 4]))

    return job


def main() -> None:
    take_over_process()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--repeats', type=int, default=3)
    args = parser.parse_args()
    kinds = {'ours': ours, 'DetInferencer': stock, 'the model alone': model_alone}
    with tempfile.TemporaryDirectory() as scratch:
        run = in_child(write_model, Path(scratch))
        for size, count in SETS.items():
            images = write_photos(Path(scratch, str(size[0])), count, size).parent / 'images'
            job = run, images, in_child(threshold, run, images)
            contenders = {name: partial(kind, *job) for name, kind in kinds.items()}
            compare(f'{count} images of {size}', contenders, args.repeats)


if __name__ == '__main__':
    main()
