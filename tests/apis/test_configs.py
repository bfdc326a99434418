import subprocess
import sys

import pytest
from support import layouts

from mmdet_omdet.apis.configs import load_config
from mmdet_omdet.errors import UserError


@pytest.mark.parametrize('name', ['mine/omdet_t.py', 'omdet_t.py', 'configs/mine/omdet_t.py'])
def test_a_missing_file_is_not_the_shipped_config_of_its_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match='no config file .* name alone: omdet_t'):
        load_config(name)


def test_a_path_of_the_repository_serves_until_the_user_has_such_a_folder(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert load_config('configs/omdet_t.py').model == load_config('omdet_t').model
    assert capsys.readouterr().err.count('the shipped config omdet_t is used') == 1
    (tmp_path / 'configs').mkdir()
    with pytest.raises(UserError, match='no config file'):
        load_config('configs/omdet_t.py')


def test_a_config_inherits_from_a_shipped_one(tmp_path):
    text = "_base_ = 'mmdet_omdet::omdet_nano.py'\nmodel = dict(roi_head=dict(num_blocks=1))"
    path = layouts.write_file(tmp_path / 'mine.py', text)
    expected = load_config('omdet_nano')
    expected.model.roi_head.num_blocks = 1
    assert load_config(path).to_dict() == expected.to_dict()
    script = f'import mmdet_omdet, mmengine; print(mmengine.Config.fromfile({str(path)!r}).model)'
    printed = subprocess.check_output([sys.executable, '-c', script], text=True)
    assert printed.strip() == str(expected.model)
