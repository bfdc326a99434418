"""OmDet's Table 7 in miniature, and false positives for labels that an image does not have.

python studies/partial_labels.py DATA OUT [--steps N] [--queries N...] [--jobs N] [--seeds N]

The training images are divided at random into two parts. Each part keeps the boxes of every other
class by frequency, so its background holds the other part's objects. All models are measured on the
whole validation split, once for each part's labels. Each is a narrow omdet_nano on a frozen
ConvNeXt-T, whose maps a CPU then computes only once for an image and once for its mirror image.

The parts hold about half of the boxes. So do the first part's images with all their labels, which
shows what the missing boxes alone cost.
"""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from coco_files import write_records
from trials import Figures, arguments, run_all

from mmdet_omdet.formats import open_data

SIZE, WIDTH, STRIDES = 256, 64, (8, 16, 32)
TRAININGS = ('full labels', 'half the images', 'single', 'joint shallow', 'joint deep')
UNSEEN = ('bicycle', 'traffic light', 'sofa')
SCORE = 0.3


def write_parts(data: Path, out: Path) -> list[Path]:
    source = open_data(data)
    train, val = source.read_training(), source.read_held_out(prefer='val')
    counts = np.bincount(np.concatenate([record.labels for record in train.records]))
    by_frequency = [train.classes[label] for label in np.argsort(-counts)]
    order = np.random.default_rng(0).permutation(len(train.records))
    parts = [out / 'first', out / 'second']
    for index, part in enumerate(parts):
        classes = by_frequency[index::2]
        own = [(train.records[i], train.classes) for i in order[index::2]]
        write_records(part / 'train', own, classes)
        write_records(part / 'valid', [(record, val.classes) for record in val.records], classes)
    half = [(train.records[i], train.classes) for i in order[::2]]
    write_records(out / 'half' / 'train', half, train.classes)
    write_records(out / 'half' / 'valid', [(r, val.classes) for r in val.records], train.classes)
    return parts


def measure(model: Path, part: Path) -> np.ndarray:
    """(3, 2) sums and counts: AP over classes, and alarms over absent and over unseen labels."""
    from mmdet_omdet import OmDetInferencer
    from mmdet_omdet.apis.test import test

    (figures,) = test(
        model, [part], split='val', cfg_options={'test_dataloader.num_workers': 0}
    ).values()
    val, detect = (
        open_data(part).read('val'),
        OmDetInferencer(model, show_progress=False, any_word=True),
    )
    images = [record.image for record in val.records]
    absent = [sorted(set(val.classes) - {val.classes[i] for i in r.labels}) for r in val.records]
    asked = [(image, names) for image, names in zip(images, absent, strict=True) if names]

    def alarms(*request: list) -> int:
        """How many (image, label) pairs have a detection."""
        return sum(
            len(
                {
                    label
                    for label, score in zip(p['labels'], p['scores'], strict=True)
                    if score >= SCORE
                }
            )
            for p in detect(*request)['predictions']
        )

    return np.array(
        [
            (figures['AP'] * len(val.classes), len(val.classes)),
            (
                alarms([image for image, _ in asked], [names for _, names in asked]),
                sum(map(len, absent)),
            ),
            (alarms(images, list(UNSEEN)), len(images) * len(UNSEEN)),
        ]
    )


def write_config(path: Path) -> Path:
    from mmdet_omdet.apis.configs import load_config

    config = load_config('omdet_nano')
    pyramid = dict(strides=STRIDES, width=WIDTH, extra_levels=0, groups=8, standardise=True)
    config.model.backbone = dict(type='PretrainedPyramid', timm='convnext_tiny.fb_in22k', **pyramid)
    config.model.neck = None
    config.model.roi_head.update(dim=WIDTH, strides=STRIDES)
    config.model.roi_head.block.feedforward_channels = 4 * WIDTH
    config.optim_wrapper.paramwise_cfg = None
    dataset = config.train_dataloader.dataset
    dataset.pipeline = [step for step in dataset.pipeline if step['type'] != 'RandomZoom']
    config.update(tune='head', val_dataloader=None, val_evaluator=None, val_cfg=None)
    config.dump(path)
    return path


def trial(
    config: Path,
    data: Path,
    parts: list[Path],
    folder: Path,
    steps: int,
    queries: int,
    training: str,
    seed: int,
) -> Figures:
    from mmdet_omdet.apis.train import train
    from mmdet_omdet.models.map_memo import MEMO

    MEMO.serve(config)
    changes = {
        'model.roi_head.dense_proposals.num_queries': queries,
        'model.roi_head.fusion': 'shallow' if training == 'joint shallow' else 'deep',
    }
    sets = {
        'full labels': [[data]],
        'half the images': [[parts[0].with_name('half')]],
        'single': [[part] for part in parts],
    }.get(training, [parts])
    options = dict(steps=steps, size=SIZE, seed=seed, resume=True, cfg_options=changes)
    models = [
        train(config, data=own, work_dir=folder / str(index), **options).work_dir
        for index, own in enumerate(sets)
    ]
    sums = measure(models[0], parts[0]) + measure(models[-1], parts[1])
    return dict(zip(('AP', 'absent', 'unseen'), sums[:, 0] / sums[:, 1], strict=True))


if __name__ == '__main__':
    args = arguments(__doc__, 'data', steps=1000, queries=[64, 6])
    cases = list(product([args.steps], args.queries, TRAININGS, range(args.seeds)))
    parts = write_parts(args.data, args.out)
    one = partial(trial, write_config(args.out / 'config.py'), args.data, parts)
    run_all(one, ('steps', 'queries', 'training', 'seed'), cases, args.out, args.jobs)
