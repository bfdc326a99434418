"""``omdet detect``."""

import argparse
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmdet_omdet.cli.options import (
    add_guards,
    add_labels,
    add_model,
    guards_of,
    labels_of,
    positive,
)
from mmdet_omdet.cli.startup import holds_omdet, quick_imports
from mmdet_omdet.storage.writable import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add_model(parser)
    add = parser.add_argument
    add('images', nargs='+', metavar='IMAGE|FOLDER')
    add_labels(parser)
    add_guards(parser)
    add('--caption', metavar='TEXT', help='find its phrases: --labels, or else a guess at them')
    add('--score-thr', type=_score, metavar='X', help='default: 0.3, or what suits a hub detector')
    add('--config', help='the config, if the checkpoint is one of mmdet')
    add('--out', type=Path, default='work_dirs/detect', metavar='DIR', help='default: %(default)s')
    add('--no-shortlist', action='store_true', help='run a task for every 80 labels; slow')
    add('--blocks', action='store_true', help='also draw the boxes after each block')
    add('--no-pictures', action='store_true', help='write only detections.json')
    add('--size', type=positive(int), metavar='PIXELS', help='the longest side of an image')
    add('--batch-size', type=positive(int), metavar='N')


def run(args: argparse.Namespace) -> None:
    """Detect, and say where the results are."""
    require_writable(args.out.expanduser())
    with quick_imports(lambda: holds_omdet(args.checkpoint)):
        from mmdet_omdet.apis.detect import detect
        from mmdet_omdet.apis.inferencer import OmDetInferencer
        from mmdet_omdet.formats.annotations import listed
        from mmdet_omdet.progress import note

    inferencer = OmDetInferencer(
        args.checkpoint,
        prompt=args.prompt,
        size=args.size,
        shortlist=not args.no_shortlist,
        config=args.config,
        **guards_of(args),
    )
    threshold = inferencer.score_threshold if args.score_thr is None else args.score_thr
    labels = labels_of(args)
    with _unwinding_on_sigterm():
        count = detect(
            inferencer,
            args.images,
            args.out,
            labels=labels,
            caption=args.caption,
            score_thr=threshold,
            batch_size=args.batch_size,
            pictures=not args.no_pictures,
            blocks=args.blocks,
        )
    if bound := inferencer.homebound(labels or ()):
        note(
            listed('Not looked for in images like those of another training set', bound)
            + ' --anywhere looks there too.'
        )
    print(f'{count} detections score {threshold} or more. The results are in {args.out}')


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """A scheduler's request to stop then leaves a partial detections.json, as Ctrl-C does."""
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)


def _score(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f'{text} is not between 0 and 1')
    return float(text)
