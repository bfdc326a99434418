"""``omdet export``, and its graph in onnxruntime beside OmDetInferencer, on a CPU.

    python benchmarks/export.py [--config omdet_nano] [--sides 320 1024] [--repeats 5]

The graph ends before the choice of the best boxes and NMS, which the inferencer includes.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from _model import write_model
from _side_by_side import Job, compare, in_child

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.apis.export import export
from mmdet_omdet.cli.process_settings import take_over_process


def exporting(run: Path, image: np.ndarray) -> Job:
    inferencer, graph = OmDetInferencer(run, 'cpu'), run / 'model.onnx'

    def job() -> str:
        export(inferencer, graph, image.shape[:2])
        return f'a file of {graph.stat().st_size / 1e6:.0f} MB'

    return job


def runtime(run: Path, image: np.ndarray) -> Job:
    import onnxruntime

    session = onnxruntime.InferenceSession(run / 'model.onnx')
    features = np.load(run / 'model.labels.npz')['features']
    inputs = dict(image=image, size=np.array(image.shape[:2]), label_features=features)

    def job() -> None:
        session.run(None, inputs)

    return job


def pytorch(run: Path, image: np.ndarray) -> Job:
    inferencer = OmDetInferencer(run, 'cpu', size=max(image.shape))

    def job() -> None:
        inferencer(image)

    return job


def main() -> None:
    take_over_process()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--config', default='omdet_nano')
    parser.add_argument('--sides', type=int, nargs='+', default=[320, 1024])
    parser.add_argument('--repeats', type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run = in_child(write_model, Path(scratch), args.config)
        for side in args.sides:
            job = run, np.random.default_rng(0).integers(0, 255, (side, side, 3), np.uint8)
            compare(f'Exporting for {side}x{side}', dict(ours=partial(exporting, *job)), 1, False)
            contenders = dict(ours=partial(pytorch, *job), onnxruntime=partial(runtime, *job))
            compare('One image', contenders, args.repeats)


if __name__ == '__main__':
    main()
