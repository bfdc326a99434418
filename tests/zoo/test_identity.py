import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from mmdet_omdet.errors import UserError
from mmdet_omdet.zoo.entries import ZooEntry, read_zoo, select
from mmdet_omdet.zoo.identity import fingerprint


def make_entry(folder, inherit="_base_ = ['base.py', 'mmdet::_base_/default_runtime.py']"):
    folder.mkdir()
    (folder / 'base.py').write_text('depth = 50')
    (folder / 'config.py').write_text(inherit)
    (folder / 'model.pth').write_bytes(b'weights')
    return ZooEntry(folder.name, str(folder / 'config.py'), str(folder / 'model.pth'))


def test_names_and_places_play_no_part(tmp_path):
    assert fingerprint(make_entry(tmp_path / 'a')) == fingerprint(make_entry(tmp_path / 'b'))


@pytest.mark.parametrize(
    'inherit', ["_base_ = 'base.py'", 'with read_base():\n from .base import *']
)
@pytest.mark.parametrize('file', ['base.py', 'config.py', 'model.pth'])
def test_a_change_to_any_file_shows(tmp_path, file, inherit):
    entry = make_entry(tmp_path / 'a', inherit)
    before = fingerprint(entry)
    with (tmp_path / 'a' / file).open('a') as opened:
        opened.write('\nmore = 1')
    assert fingerprint(entry) != before


def test_the_entrys_own_settings_show(tmp_path):
    entry = make_entry(tmp_path / 'a')
    variants = [entry, replace(entry, stride=8), replace(entry, cfg_options=('a=1',))]
    assert len(set(map(fingerprint, variants))) == 3


@pytest.mark.parametrize('file', ['base.py', 'config.py', 'model.pth'])
def test_a_missing_file_is_named(tmp_path, file):
    entry = make_entry(tmp_path / 'a')
    (tmp_path / 'a' / file).unlink()
    with pytest.raises(UserError, match=f'{file} does not exist'):
        fingerprint(entry)


def test_a_file_from_google_drive_is_found_under_the_models_name(tmp_path, monkeypatch):
    monkeypatch.setenv('OMDET_CHECKPOINTS', str(tmp_path))
    monkeypatch.delenv('OMDET_MIRROR', raising=False)
    (entry,) = select(read_zoo(), ['soco_r50'])
    local = make_entry(tmp_path / 'a').checkpoint
    shutil.copy(local, tmp_path / 'soco_r50.pth')
    assert fingerprint(entry) == fingerprint(replace(entry, checkpoint=local))


def test_once_cached_it_needs_neither_torch_nor_the_network(tmp_path, monkeypatch):
    entries = [make_entry(tmp_path / 'a'), ZooEntry('b', timm='resnet18')]
    wanted = list(map(fingerprint, entries))
    monkeypatch.setenv('HF_HUB_OFFLINE', '1')
    code = f"""
import sys
from mmdet_omdet.zoo.identity import ZooEntry, fingerprint
assert list(map(fingerprint, {entries})) == {wanted}
assert not {{'torch', 'mmengine'}} & set(sys.modules)"""
    subprocess.run([sys.executable, '-c', code], check=True)
