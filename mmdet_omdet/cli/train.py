"""``omdet train``."""

import argparse
import time

from mmdet_omdet.cli.figures import print_figures
from mmdet_omdet.cli.options import add_data, data_options, positive
from mmdet_omdet.cli.startup import keeps_shipped_parts, quick_imports

OWN_OPTIONS = (
    'weights work_dir minutes steps batch_size start tune replay shots seed resume overwrite'
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add = parser.add_argument
    add('config', help='a config file, or the name of a shipped one such as omdet_nano')
    add_data(parser)
    add(
        '--weights',
        type=positive(float),
        nargs='+',
        default=[],
        metavar='W',
        help='for each --data, its share of the samples (default: by size)',
    )
    add('--work-dir', metavar='DIR', help='where the run goes (default: a new one in work_dirs)')
    length = parser.add_mutually_exclusive_group().add_argument
    length('--minutes', type=positive(float), metavar='N', help='fit the run into this time')
    length('--steps', type=positive(int), metavar='N', help='fit the run into this many batches')
    add('--batch-size', type=positive(int), metavar='N', help='images per step, over all processes')
    add('--from', dest='start', metavar='MODEL', help='start from a checkpoint, or a hub detector')
    add('--tune', choices=['full', 'head', 'prompt'], help='what is trained (default: full)')
    add('--replay', action='store_true', help="also train on the data of --from's model")
    add('--shots', type=positive(int), metavar='N', help='use only N images of each class')
    add('--seed', type=_seed, help='for the weights, the order of images, and --shots')
    earlier = parser.add_mutually_exclusive_group().add_argument
    earlier('--resume', action='store_true', help='continue the run in the work dir')
    earlier('--overwrite', action='store_true', help='replace the run in the work dir')


def run(args: argparse.Namespace) -> None:
    """Train, and print the figures on held-out images."""
    started = time.monotonic()
    with quick_imports(lambda: keeps_shipped_parts(args.config, args.cfg_options)):
        from mmengine.dist import is_main_process

        from mmdet_omdet.apis.train import train

    own = {name: getattr(args, name) for name in OWN_OPTIONS.split()}
    finished = train(args.config, started=started, **own, **data_options(args))
    print_figures(finished.metrics)
    if is_main_process():
        print(f'The model and metrics.json are in {finished.work_dir}')


def _seed(text: str) -> int:
    if not 0 <= int(text) < 2**31:
        raise argparse.ArgumentTypeError(f'{text} is not between 0 and 2**31')
    return int(text)
