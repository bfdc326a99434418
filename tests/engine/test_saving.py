import errno
import os
import re
import resource
import shutil
import tempfile
from pathlib import Path

import pytest
import torch
from safetensors import SafetensorError
from support import layouts, tiny_hf
from support.runs import omdet, thin_config, train, train_arguments

from mmdet_omdet.engine.saving import is_disk_full
from mmdet_omdet.models.detector import OmDet

EVERY_STEP = ['--cfg-options', 'train_cfg.save_minutes=0']


@pytest.fixture(scope='module')
def home(tmp_path_factory):
    """The work dir of a prompt, which has every kind of file."""
    root = tmp_path_factory.mktemp('saving')
    data, config = layouts.yolo(root / 'pets'), thin_config(root)
    train(root / 'base', data, config=config)
    train(root / 'run', data, config=config, options=['--from', root / 'base', '--tune', 'prompt'])
    return root


@pytest.fixture
def work(home, tmp_path):
    return shutil.copytree(home / 'run', tmp_path / 'run')


@pytest.fixture
def at_step(monkeypatch):
    """Do something before the so-manieth step from now."""
    left, step = {}, OmDet.train_step

    def counted(self, *args, **kwargs):
        left['steps'] -= 1
        if left['steps'] == 0:
            left['action']()
        return step(self, *args, **kwargs)

    monkeypatch.setattr(OmDet, 'train_step', counted)
    return lambda steps, action: left.update(steps=steps, action=action)


def interrupt():
    raise KeyboardInterrupt


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob('*.*') if path.suffix != '.lock'}


def steps_in(path):
    return torch.load(path, weights_only=True)['meta']['iter']


def test_overwriting_loses_nothing_until_it_is_replaced(home, work, at_step, capsys):
    before = files(work)
    job = train_arguments(work, home / 'pets', config=home / 'thin.py', steps=5)
    job += ['--from', work / 'last.pth']
    at_step(1, interrupt)
    assert omdet(*job, '--overwrite') == 130
    assert before.items() <= files(work).items()
    assert omdet(*job, '--resume') == 1
    assert 'ended before it saved anything' in capsys.readouterr().err

    at_step(4, interrupt)
    assert omdet(*job, '--overwrite', *EVERY_STEP) == 130
    assert steps_in(work / 'last.pth') == 3
    assert files(work)['model.pth'] == before['model.pth']
    assert omdet(*job, '--resume') == 0
    assert files(work).keys() - {'.lock'} == {'model.pth', 'last.pth', 'metrics.json'}
    assert steps_in(work / 'model.pth') == 5


def test_a_prompt_alone_is_protected_too(home, tmp_path):
    shutil.copy(home / 'run' / 'prompt.pth', tmp_path)
    assert omdet(*train_arguments(tmp_path, home / 'pets', config=home / 'thin.py')) == 1
    assert files(tmp_path) == {'prompt.pth': files(home / 'run')['prompt.pth']}


def test_every_checkpoint_has_a_hub_networks_published_names_and_resumes(home, tmp_path):
    hub = tiny_hf.hf_folder(tmp_path / 'hub', tiny_hf.detr()).hf
    config = thin_config(
        tmp_path,
        f"model['backbone'] = dict(_delete_=True, type='PretrainedPyramid', hf={hub!r}, width=16)",
        "model['neck'] = None",
        "custom_hooks = [dict(type='EMAHook')]",
        'default_hooks = dict(checkpoint=dict(interval=1))',
    )
    train(tmp_path / 'run', home / 'pets', config=config, steps=1)
    last, *others = (
        torch.load(tmp_path / 'run' / f'{name}.pth', weights_only=True)['state_dict'].keys()
        for name in ('last', 'model', 'epoch_1')
    )
    assert others == [last, last] and any('.saved.' in name for name in last)
    train(tmp_path / 'run', home / 'pets', config=config, steps=2, options=['--resume'])
    assert steps_in(tmp_path / 'run' / 'model.pth') == 2


def test_a_full_disk_is_known_in_the_words_of_safetensors():
    assert is_disk_full(SafetensorError(f'I/O error: {os.strerror(errno.ENOSPC)} (os error 28)'))
    assert not is_disk_full(SafetensorError('no header'))


def test_a_full_disk_ends_with_one_message_and_keeps_the_progress(home, tmp_path, at_step, capsys):
    job = train_arguments(tmp_path, home / 'pets', config=home / 'thin.py', steps=5)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    # No file may then grow beyond 4 kB, which the log has passed.
    at_step(3, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1])))
    try:
        status = omdet(*job, *EVERY_STEP)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    (line,) = capsys.readouterr().err.splitlines()
    assert status == 1
    assert 'No space is left' in line
    assert 'holds 2 of the 3 steps' in line
    assert steps_in(tmp_path / 'last.pth') == 2


def test_what_a_full_disk_cannot_take_is_saved_on_another(home, tmp_path, monkeypatch, capsys):
    work, opened = tmp_path / 'run', Path.open
    job = train_arguments(work, home / 'pets', config=home / 'thin.py', steps=3)

    def onto_full_disk(path, mode='r', *args, **kwargs):
        is_checkpoint = path.parent == work and mode == 'wb'
        return opened(Path('/dev/full') if is_checkpoint else path, mode, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(tempfile, 'tempdir', str(tmp_path))
        patch.setattr(Path, 'open', onto_full_disk)
        assert omdet(*job) == 1
    (rescued,) = re.findall(r'3 steps are saved in (\S+last.pth)', capsys.readouterr().err)
    shutil.move(rescued, work)
    monkeypatch.delattr(OmDet, 'loss')
    assert omdet(*job, '--resume') == 0
    assert steps_in(work / 'model.pth') == 3
