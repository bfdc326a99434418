import json
from pathlib import Path

import pytest
from support.file_server import file_server
from support.runs import omdet

from mmdet_omdet.storage import hosts
from mmdet_omdet.zoo.hub_names import hub_source


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty hub on loopback, and a working directory that has the folder 'runs'."""
    monkeypatch.chdir(tmp_path)
    Path('runs').mkdir()
    monkeypatch.setattr(hosts, '_outages', {})
    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_CACHE', str(tmp_path / 'cache'))
    with file_server() as server:
        monkeypatch.setattr('huggingface_hub.constants.ENDPOINT', server.url)
        yield server


@pytest.mark.parametrize(
    'path',
    ['runs/one', 'work_dirs/one', './a/b', 'a/model.pth', 'a/b/c', 'model', '~/absent', 'a/b/'],
)
def test_a_mistyped_path_does_not_exist_and_stays_on_this_machine(path, hub, capsys):
    assert omdet('detect', path, 'runs') != 0
    assert omdet('train', 'pretrained', '--from', path, '--data', 'runs') != 0
    assert capsys.readouterr().err.count('does not exist') == 2
    assert not hub.requests


def test_a_name_that_the_hub_lacks_does_not_exist(hub, capsys):
    assert omdet('detect', 'rusn/one', 'runs') != 0
    assert 'rusn/one does not exist here, and the hub answers 404' in capsys.readouterr().err


def test_a_prefix_names_the_hub_where_a_folder_is_in_the_way(hub):
    assert hub_source('hf://runs/one') == 'runs/one'
    assert hub_source(Path('some/one')) is None


@pytest.mark.parametrize(
    ('command', 'settings', 'message'),
    [
        ('detect', dict(model_type='resnet'), 'detects no boxes'),
        ('detect', dict(model_type='detr', architectures=['DetrForSegmentation']), 'no boxes'),
        ('detect', dict(model_type='florence9'), 'no model type'),
        ('rank', dict(model_type='bert'), 'cannot be ranked'),
    ],
)
def test_an_unsupported_model_is_refused_before_its_weights(
    command, settings, message, hub, monkeypatch, capsys
):
    names = ('config.json', 'preprocessor_config.json', 'model.safetensors')
    listing = dict(id='some/model', siblings=[dict(rfilename=name) for name in names])
    hub.files['/api/models/some/model'] = json.dumps(listing).encode()
    Path('config.json').write_text(json.dumps(settings))
    fetched = []
    monkeypatch.setattr('huggingface_hub.hf_hub_download', lambda _, n: fetched.append(n) or n)
    if command == 'detect':
        assert omdet('detect', 'some/model', 'runs') != 0
    else:
        from support.tiny_zoo import write_target, write_zoo

        zoo = write_zoo(Path('zoo.yaml'), [dict(name='own', hf='some/model')])
        assert omdet('rank', '--target', write_target(Path('data'), 4), '--zoo', zoo) != 0
    assert message in capsys.readouterr().err
    assert set(fetched) == {'config.json'}
