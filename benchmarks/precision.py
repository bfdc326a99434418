"""What bfloat16 changes: a model's AP, and the hub zoo's scores as a share of their intervals.

python benchmarks/precision.py DATA [--model RUN] [--images N] [--size PIXELS]

Without a model, omdet_nano is first trained for a minute.
"""

import argparse
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mmdet_omdet.apis.rank import rank
from mmdet_omdet.apis.test import test
from mmdet_omdet.apis.train import train
from mmdet_omdet.cli.process_settings import take_over_process
from mmdet_omdet.ops.precision import DTYPES
from mmdet_omdet.ranking.result import TITLES


def in_both(job: Callable, *arguments: object, **options: object) -> Iterator[Any]:
    """The result in float32, and then in bfloat16."""
    for name in DTYPES:
        os.environ['OMDET_PRECISION'] = name
        yield job(*arguments, **options)


def main() -> None:
    take_over_process()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument('data')
    parser.add_argument('--model')
    parser.add_argument('--images', type=int, default=200)
    parser.add_argument('--size', type=int, default=320)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ['OMDET_CACHE'], data = scratch, [args.data]
        options = dict(data=data, minutes=1, work_dir=Path(scratch, 'run'))
        model = args.model or train('omdet_nano', **options).work_dir
        exact, fast = (
            figures['AP']
            for sets in in_both(test, model, data, split='val')
            for figures in sets.values()
        )
        print(f'Validation AP: {exact:.4f} in float32, {fast:.4f} in bfloat16')

        options = dict(max_images=args.images, image_size=args.size, out=Path(scratch, 'ranking'))
        exact, fast = (ranking.models for ranking in in_both(rank, args.data, zoo='hub', **options))
    scores = {model.name: model.scores for model in fast}
    print('The same order' if [model.name for model in exact] == list(scores) else 'Another order')
    for score in exact[0].intervals:
        share, name = max(
            (abs(scores[model.name][score] - model.scores[score]) / (high - low), model.name)
            for model in exact
            for low, high in [model.intervals[score]]
            if high > low  # The Det-LogME of a model that leads in both of its parts is always 2.
        )
        print(f'{TITLES[score]:12} moves by up to {share:4.0%} of its interval, for {name}')


if __name__ == '__main__':
    main()
