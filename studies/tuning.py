"""Full, head and prompt tuning of a trained OmDet on another data set.

python studies/tuning.py MODEL SOURCE TARGET OUT [--jobs N] [--seeds N]

MODEL was trained on SOURCE. Each tuned model is measured on the validation splits of both.
"""

from functools import partial
from pathlib import Path

from trials import Figures, arguments, run_all

STEPS, SIZE = 100, 256
MODES = ('from ImageNet', 'full', 'head', 'prompt')


def trial(model: Path, source: Path, target: Path, folder: Path, mode: str, seed: int) -> Figures:
    from mmdet_omdet.apis.test import test
    from mmdet_omdet.apis.train import train

    start = {} if mode == MODES[0] else dict(start=model, tune=mode)
    options = dict(steps=STEPS, size=SIZE, seed=seed, resume=True, work_dir=folder)
    (tuned,) = train('omdet_nano', data=[target], **options, **start).metrics.values()
    alone = {'test_dataloader.num_workers': 0}
    (kept,) = test(folder, [source], split='val', cfg_options=alone).values()
    return {'target AP': tuned['AP'], 'source AP': kept['AP']}


if __name__ == '__main__':
    args = arguments(__doc__, 'model', 'source', 'target')
    one = partial(trial, args.model, args.source, args.target)
    run_all(
        one,
        ('tuning', 'seed'),
        [(m, s) for m in MODES for s in range(args.seeds)],
        args.out,
        args.jobs,
    )
