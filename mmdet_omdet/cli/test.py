"""``omdet test``."""

import argparse

from mmdet_omdet.cli.figures import print_figures
from mmdet_omdet.cli.options import add_data, add_guards, add_model, data_options, guards_of
from mmdet_omdet.cli.startup import holds_omdet, keeps_shipped_parts, quick_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add_model(parser)
    add_data(parser)
    add_guards(parser)
    add = parser.add_argument
    add(
        '--split',
        metavar='NAME',
        help='default: the test split, else the validation split, else all',
    )
    add('--config', help="test on this config's data sets, or the config of an mmdet checkpoint")
    add('--out', metavar='FILE', help='also write the figures, with AP by class, as JSON')


def run(args: argparse.Namespace) -> None:
    """Test, and print the figures."""
    is_shipped = keeps_shipped_parts(args.config, args.cfg_options)
    with quick_imports(lambda: is_shipped and holds_omdet(args.checkpoint)):
        from mmdet_omdet.apis.test import test

    own = dict(split=args.split, config=args.config, prompt=args.prompt, out=args.out)
    print_figures(test(args.checkpoint, **own, **guards_of(args), **data_options(args)))
