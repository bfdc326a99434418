"""The two files of an export, and whether they may be written. Checking loads no torch."""

import zipfile
from importlib.util import find_spec
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.writable import require_writable

INPUTS = ['image', 'size', 'label_features']


def label_file_for(graph: Path) -> Path:
    """The file beside a graph that holds label features."""
    return graph.with_suffix('.labels.npz')


def check_export(graph: Path) -> None:
    """Refuse an export that could not be written, or would replace anything but an earlier one."""
    if find_spec('onnxscript') is None:
        raise UserError('Export needs onnx and onnxscript: install the "onnx" extra.')
    require_writable(graph.parent)
    for path, is_ours in ((graph, _is_our_graph), (label_file_for(graph), _is_our_label_file)):
        if path.exists() and not (path.is_file() and is_ours(path)):
            raise UserError(
                f'{path} exists, and is not from an earlier export. Move it, or give the graph '
                'another name.'
            )


def _is_our_graph(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, 'protobuf', load_external_data=False)
    except DecodeError:
        return False
    return [value.name for value in model.graph.input] == INPUTS


def _is_our_label_file(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return sorted(archive.namelist()) == ['features.npy', 'names.npy']
    except zipfile.BadZipFile:
        return False
