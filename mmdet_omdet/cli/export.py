"""``omdet export``."""

import argparse
from pathlib import Path

from mmdet_omdet.apis.export_files import check_export
from mmdet_omdet.cli.options import (
    add_guards,
    add_labels,
    add_model,
    guards_of,
    labels_of,
    positive,
)
from mmdet_omdet.cli.startup import holds_omdet, quick_imports


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments."""
    add_model(parser)
    add = parser.add_argument
    add('--out', type=_onnx_path, required=True, metavar='FILE.onnx')
    add('--shape', type=positive(int), nargs=2, metavar=('H', 'W'), help="of the graph's image")
    add_labels(parser)
    add_guards(parser)


def run(args: argparse.Namespace) -> None:
    """Export, and say where the files are."""
    check_export(args.out)
    with quick_imports(lambda: holds_omdet(args.checkpoint)):
        from mmdet_omdet.apis.export import export
        from mmdet_omdet.apis.inferencer import OmDetInferencer

    inferencer = OmDetInferencer(args.checkpoint, 'cpu', args.prompt, **guards_of(args))
    label_file = export(inferencer, args.out, args.shape, labels_of(args))
    print(f'The graph is in {args.out}, and label features for it are in {label_file}')


def _onnx_path(text: str) -> Path:
    if not text.endswith('.onnx'):
        raise argparse.ArgumentTypeError(f'{text} must end in .onnx')
    return Path(text).expanduser()
