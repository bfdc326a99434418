"""Whole commands in new processes, on inputs so small that starting up is most of the time.

    python benchmarks/commands.py [--repeats 3] [--inspected 500 50000]

The peers are mmdet's own script and DetInferencer, with the same omdet_nano. The warm-up fills
the caches, so the first-run row has an empty $OMDET_CACHE each time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from _photos import write_photos
from _side_by_side import Job, compare, in_child

OMDET = ('-m', 'mmdet_omdet')
INFERENCER = """
import sys, mmdet_omdet
from mmdet.apis import DetInferencer
DetInferencer(*sys.argv[1:3])(sys.argv[3], out_dir='found')
"""


def command(*arguments: object, **settings: str) -> Callable[[], Job]:
    """Python with these arguments, which needs no preparing."""
    return partial(partial, run_python, [sys.executable, *map(str, arguments)], settings)


def run_python(words: list[str], settings: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = dict(cwd=folder, env=os.environ | settings, capture_output=True, text=True)
        done = subprocess.run(words, **options)
    assert done.returncode == 0, done.stderr


def write_run(folder: Path) -> Path:
    from _model import write_model  # Not above: a child's peak memory starts at its parent's.

    return write_model(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('--repeats', type=int, default=3)
    parser.add_argument('--inspected', type=int, nargs='*', default=[500, 50_000], metavar='IMAGES')
    args = parser.parse_args()
    show = partial(compare, repeats=args.repeats)
    show('omdet --help', dict(ours=command(*OMDET, '--help')))
    with tempfile.TemporaryDirectory() as scratch:
        for count in args.inspected:
            data = in_child(write_photos, Path(scratch, str(count)), count)
            show(f'omdet inspect, {count:,} images', dict(ours=command(*OMDET, 'inspect', data)))

        run, data = in_child(write_run, Path(scratch)), Path(scratch, 'training data')
        config, image = next(run.glob('*/config.py')), data / 'images' / '0.jpg'
        script = Path(find_spec('mmdet').origin).parent / '.mim' / 'tools' / 'train.py'
        train = *OMDET, 'train', 'omdet_nano', '--data', data, '--steps', 1, '--batch-size', 1
        trainers = {
            'ours': command(*train),
            'ours, first run': command(*train, OMDET_CACHE='cache'),
            "mmdet's script": command(script, config, '--work-dir', 'run', OMDET_CACHE='cache'),
        }
        show('Training for one step', trainers)
        show('Testing on one image', dict(ours=command(*OMDET, 'test', run, '--data', data)))
        detectors = dict(
            ours=command(*OMDET, 'detect', run, image),
            DetInferencer=command('-c', INFERENCER, config, run / 'model.pth', image),
        )
        show('Detecting in one image', detectors)


if __name__ == '__main__':
    main()
