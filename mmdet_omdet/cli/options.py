"""Options that several commands share."""

import argparse
import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

Number = TypeVar('Number', int, float)


def positive(kind: Callable[[str], Number]) -> Callable[[str], Number]:
    """An argument type for numbers above zero."""

    def number(text: str) -> Number:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f'{text} is not above zero')
        return value

    return number


def add_model(parser: argparse.ArgumentParser) -> None:
    """The trained model to use."""
    parser.add_argument(
        'checkpoint', help='a model.pth, its work dir, omdet_open, or a hub name or folder'
    )
    parser.add_argument('--prompt', metavar='FILE', help='a prompt.pth tuned for this model')


def add_guards(parser: argparse.ArgumentParser) -> None:
    """The ways to ask an OmDet for what it would not answer."""
    add = partial(parser.add_argument, action='store_true')
    add('--any-word', help='guess at words that the model cannot know')
    add('--anywhere', help='look for a label also in images like those of another training set')


def guards_of(args: argparse.Namespace) -> dict[str, Any]:
    """The values of ``add_guards``'s options, as the API takes them."""
    return dict(any_word=args.any_word, anywhere=args.anywhere)


def add_data(parser: argparse.ArgumentParser) -> None:
    """The data to train or test on, and how the job is launched."""
    add = parser.add_argument
    many: dict[str, Any] = dict(action='extend', nargs='+', default=[])
    add('--data', metavar='PATH', help='a folder or annotation file; repeat for more', **many)
    add('--images', metavar='DIR', help='for each --data, its images if kept elsewhere', **many)
    add('--data-root', metavar='DIR', help="where a config's named data sets lie (default: data)")
    add('--phrases', metavar='FILE', help='YAML or JSON with a phrase for some class names')
    add('--size', type=positive(int), metavar='PIXELS', help='the longest side of an image')
    add('--cfg-options', metavar='K=V', help='override keys of the config', **many)
    add('--launcher', choices=['none', 'pytorch', 'slurm', 'mpi'], default='none')
    add('--local-rank', '--local_rank', type=int, help=argparse.SUPPRESS)


def data_options(args: argparse.Namespace) -> dict[str, Any]:
    """The values of ``add_data``'s options, as the API takes them."""
    from mmengine.config import DictAction

    from mmdet_omdet.errors import UserError
    from mmdet_omdet.formats.label_lists import read_phrases

    if malformed := [option for option in args.cfg_options if '=' not in option]:
        raise UserError(f'--cfg-options takes KEY=VALUE, not {malformed[0]!r}.')
    parsed = argparse.Namespace()
    DictAction([], 'options')(None, parsed, args.cfg_options)
    return dict(
        data=args.data,
        images=args.images,
        data_root=args.data_root,
        phrases=read_phrases(args.phrases) if args.phrases else None,
        size=args.size,
        cfg_options=parsed.options,
        launcher=args.launcher,
    )


def add_labels(parser: argparse.ArgumentParser) -> None:
    """What to find."""
    add = parser.add_argument
    add('--labels', action='extend', nargs='+', metavar='NAME', help="default: the model's own")
    add('--labels-file', metavar='FILE', help='more labels, one on each line')


def labels_of(args: argparse.Namespace) -> list[str] | None:
    """The labels that ``add_labels``'s options name, if any."""
    from mmdet_omdet.formats.label_lists import read_labels

    listed = read_labels(args.labels_file) if args.labels_file else []
    return [*(args.labels or ()), *listed] or None
