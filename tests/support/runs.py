"""Short training runs through the command line."""

import json

from mmdet_omdet.cli.main import main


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
