"""The ``omdet`` command: parse, dispatch, and turn a user's mistake into one message."""

import argparse
import os
import sys
import warnings
import zlib
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

from mmdet_omdet.cli.process_settings import take_over_process
from mmdet_omdet.errors import UserError
from mmdet_omdet.version import __version__

# Each is a module of this package with ``add_arguments(parser)`` and ``run(args)``.
COMMANDS = {
    'inspect': 'show the format, splits, classes and problems of a data set',
    'rank': 'rank pre-trained detectors for a data set without fine-tuning',
    'finetune': 'fine-tune the models of a zoo, to check a ranking against the truth',
    'train': 'train OmDet on one or more data sets',
    'test': 'measure a trained model on held-out images',
    'detect': 'find the named things in images',
    'export': 'write a trained model as ONNX',
    'demo': 'detect by name, rank and train, on generated data or your own, in a few minutes',
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return the exit status."""
    argv = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog='omdet', description='Rank pre-trained detectors; train and run OmDet.'
    )
    parser.add_argument('--version', action='version', version=__version__)
    commands = parser.add_subparsers(dest='command', required=True, metavar='COMMAND')
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary.capitalize() + '.')
        if argv and argv[0] == name:
            command = import_module(f'mmdet_omdet.cli.{name}')
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    args = parser.parse_args(argv)
    # Our own limit on an image's pixels takes the place of Pillow's warning at half of it.
    warnings.filterwarnings('ignore', 'Image size .* exceeds limit')
    if args.command != 'inspect':
        take_over_process()
    return report_mistakes(lambda: args.run(args))


def report_mistakes(job: Callable[[], None]) -> int:
    """Run ``job`` and return an exit status. Only a fault of ours ends in a traceback."""
    try:
        job()
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as head, has seen enough. Python would flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        # torch puts a loader worker's whole traceback in front of the message.
        message = str(error).rpartition(f'{UserError.__module__}.UserError: ')[2].strip()
        _print_once(f'error: {message}')
        return 1
    except KeyboardInterrupt:
        _print_once('interrupted')
        return 130
    return 0


def _print_once(message: str) -> None:
    """Of torchrun's processes, the first to meet a mistake tells it. That need not be rank 0."""
    own = Path(os.environ.get('TORCHELASTIC_ERROR_FILE', ''))  # ATTEMPT/LOCAL_RANK/error.json
    if own.parent.name.isdecimal():
        mark = own.parent.with_name(f'told-{zlib.crc32(ascii(message).encode())}')
        try:
            mark.touch(exist_ok=False)
        except FileExistsError:
            return
        except OSError:
            pass
    print(message, file=sys.stderr)
