"""Short training runs through the command line."""

import json

from mmdet_omdet.cli.main import main

THIN_CONFIG = """
_base_ = 'mmdet_omdet::omdet_nano.py'
model = dict(
    backbone=dict(pretrained=False, options=dict(layers=(1,) * 4, channels=(8,) * 4)),
    neck=dict(out_channels=16),
    roi_head=dict(
        dim=16,
        num_blocks=1,
        text_encoder=dict(tower=None, tower_dim=8),
        block=dict(feedforward_channels=16, dynamic_channels=4),
        dense_proposals=dict(num_queries=4),
    ),
)
train_cfg = dict(minutes=None, schedule=dict(warmup=0, linear_from=None))
"""


def thin_config(folder, *lines):
    """A file with a very small OmDet that has no text tower, and these further lines."""
    path = folder / 'thin.py'
    path.write_text('\n'.join([THIN_CONFIG, *lines]), encoding='utf-8')
    return path


def omdet(*arguments):
    """Run a command in this process, and give its exit status."""
    return main([str(argument) for argument in arguments])


def train_arguments(work_dir, *data, steps=2, config='omdet_nano'):
    sets = [word for path in data for word in ('--data', path)]
    return ['train', config, *sets, '--size', 96, '--steps', steps, '--work-dir', work_dir]


def train(work_dir, *data, options=(), **settings):
    """Train, and give the content of metrics.json."""
    assert omdet(*train_arguments(work_dir, *data, **settings), *options) == 0
    return json.loads((work_dir / 'metrics.json').read_text(encoding='utf-8'))
