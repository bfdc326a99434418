"""omdet_open after a few images of each class, against itself untrained, on the validation split.

python studies/few_shots.py DATA OUT [--shots 1 3 10] [--jobs N] [--seeds N]

The runs have the default's 30 epochs, but a fixed length and so no augmentation.
"""

import math
from functools import partial
from pathlib import Path

from trials import Figures, arguments, run_all

EPOCHS, BATCH_SIZE = 30, 4


def trial(data: Path, folder: Path, shots: int, seed: int) -> Figures:
    from mmdet_omdet.apis.train import train
    from mmdet_omdet.datasets.data_use import DataUse
    from mmdet_omdet.datasets.selection import read_source

    images = len(read_source(DataUse(str(data), shots=shots, seed=seed)).records)
    options = dict(shots=shots, seed=seed, steps=EPOCHS * math.ceil(images / BATCH_SIZE))
    run = train('omdet_open', data=[data], **options, overwrite=True, work_dir=folder)
    (figures,) = run.metrics.values()
    return {'images': images, 'untrained AP': figures['before']['AP'], 'AP': figures['AP']}


if __name__ == '__main__':
    args = arguments(__doc__, 'data', shots=[1, 3, 10])
    cases = [(shots, seed) for shots in args.shots for seed in range(args.seeds)]
    run_all(partial(trial, args.data), ('shots', 'seed'), cases, args.out, args.jobs)
