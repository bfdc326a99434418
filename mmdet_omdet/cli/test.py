"""``omdet test``."""

import argparse

from mmdet_omdet.cli.figures import print_figures
from mmdet_omdet.cli.options import add_data, add_model, data_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add_model(parser)
    add_data(parser)
    add = parser.add_argument
    add('--split', metavar='NAME', help='default: test if it has labels, else the validation split')
    add('--config', help='test on the data sets of this config')
    add('--out', metavar='FILE', help='also write the figures, with AP by class, as JSON')


def run(args: argparse.Namespace) -> None:
    """Test, and print the figures."""
    from mmdet_omdet.apis.test import test

    own = dict(split=args.split, config=args.config, prompt=args.prompt, out=args.out)
    print_figures(test(args.checkpoint, **own, **data_options(args)))
