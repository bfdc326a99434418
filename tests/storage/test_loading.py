import argparse
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from mmengine import ConfigDict
from mmengine.logging import HistoryBuffer

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.loading import CAN_ALLOW_GLOBALS, load_checkpoint

WEIGHTS = {'w': torch.arange(3000.0)}
WRITERS = {
    'zip': torch.save,
    'old': lambda content, path: torch.save(content, path, _use_new_zipfile_serialization=False),
    'safetensors': safetensors.torch.save_file,
}


class Call:
    """Pickles as a call of ``function``."""

    def __init__(self, function, *arguments):
        self.call = (function, arguments)

    def __reduce__(self):
        return self.call


@pytest.fixture
def path(tmp_path):
    return tmp_path / 'model.pth'


@pytest.mark.parametrize('mmap', [False, True])
@pytest.mark.parametrize('kind', WRITERS)
def test_each_format_is_told_by_its_content(path, kind, mmap):
    WRITERS[kind](WEIGHTS, path)
    torch.testing.assert_close(load_checkpoint(path, mmap), WEIGHTS)


@pytest.mark.skipif(not CAN_ALLOW_GLOBALS, reason='needs torch 2.6')
@pytest.mark.parametrize('kind', ['zip', 'old'])
def test_what_training_scripts_store_beside_the_weights_is_read(path, kind):
    extras = {
        'log': HistoryBuffer([1.0, 3.0], [1, 1]),
        'best': np.float64(0.5),
        'classes': np.array(['cat', 'dog']),
        'args': argparse.Namespace(lr=0.1, out=Path('runs')),
        'meta': ConfigDict(size={'width': 3}),
    }
    WRITERS[kind](extras, path)
    allowed_before = set(torch.serialization.get_safe_globals())
    loaded = load_checkpoint(path)
    assert (loaded['log'].statistics('mean'), loaded['best']) == (2, 0.5)
    assert (loaded['args'].lr, str(loaded['args'].out)) == (0.1, 'runs')
    assert (loaded['classes'].tolist(), loaded['meta']) == (['cat', 'dog'], {'size': {'width': 3}})
    assert set(torch.serialization.get_safe_globals()) == allowed_before


@pytest.mark.parametrize('kind', ['zip', 'old'])
def test_code_is_refused_by_name_and_not_run(path, tmp_path, kind):
    marker = tmp_path / 'ran'
    WRITERS[kind]({'state_dict': Call(exec, f'open({str(marker)!r}, "w")')}, path)
    with pytest.raises(UserError, match='could run code: it uses .*exec'):
        load_checkpoint(path)
    assert not marker.exists()


def test_getattr_gives_nothing_but_the_statistics_of_a_history(path):
    torch.save({'x': Call(getattr, HistoryBuffer, '__init__')}, path)
    with pytest.raises(UserError, match='getattr'):
        load_checkpoint(path)


def test_a_whole_pickled_model_is_refused_by_name(path):
    torch.save({'model': torch.nn.Linear(1, 1)}, path)
    with pytest.raises(UserError, match=r'torch\.nn\.modules\.linear\.Linear'):
        load_checkpoint(path)


@pytest.mark.parametrize('kept', [0.02, 0.5, 0.999])
@pytest.mark.parametrize('kind', WRITERS)
def test_truncation_is_named(path, kind, kept):
    WRITERS[kind](WEIGHTS, path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(UserError, match='truncated'):
        load_checkpoint(path)


@pytest.mark.parametrize(
    ('content', 'cause'),
    [
        (b'', 'empty'),
        (b'\n<!DOCTYPE html>', 'web page'),
        (b'version https://git-lfs.github.com/spec/v1', 'LFS'),
        (tarfile.TarInfo('storages').tobuf() + bytes(1024), 'tar archive'),
        (pickle.dumps({'a': 1}), 'neither torch.save nor safetensors'),
    ],
    ids=lambda value: value if isinstance(value, str) else '',
)
def test_other_files_are_described(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(UserError, match=cause):
        load_checkpoint(path)


def test_a_bare_tensor_and_a_missing_file_are_errors(path):
    with pytest.raises(UserError, match='does not exist'):
        load_checkpoint(path)
    torch.save(torch.ones(1), path)
    with pytest.raises(UserError, match='holds a Tensor'):
        load_checkpoint(path)
