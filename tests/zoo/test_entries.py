import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support.docs import code_blocks

from mmdet_omdet.errors import UserError
from mmdet_omdet.shipped import SHIPPED
from mmdet_omdet.zoo.entries import ZooEntry, read_zoo, select
from mmdet_omdet.zoo.mmdet_files import config_file


def read(folder, text):
    (folder / 'zoo.yaml').write_bytes(text.encode())
    return read_zoo(folder / 'zoo.yaml')


def test_the_manuals_zoo_names_models_that_exist(tmp_path):
    retinanet, work_dir, _, convnext, detr = read(tmp_path, *code_blocks('docs/zoo.md', 'yaml'))
    assert config_file(retinanet).is_file()
    assert work_dir.checkpoint == str(tmp_path / 'work_dirs' / 'faster_rcnn')
    tested = {entry.timm or entry.hf for entry in read_zoo('hub')}
    assert {convnext.timm, detr.hf} <= tested and convnext.stride == 8


def test_the_default_zoo_agrees_with_mmdets_model_index():
    entries = read_zoo()
    assert len(entries) == 33
    assert all(entry.scheme and entry.source_dataset and entry.type for entry in entries)
    supervised = [entry for entry in entries if entry.scheme == 'supervised']
    assert len(supervised) == 29
    for entry in supervised:
        config = entry.config.replace('mmdet::', 'configs/')
        index = yaml.load(
            config_file(entry).with_name('metafile.yml').read_bytes(), yaml.BaseLoader
        )['Models']
        (model,) = (model for model in index if model.get('Weights') == entry.checkpoint)
        assert model['Config'] == config
        assert float(model['Results'][0]['Metrics']['box AP']) == entry.source_ap


def test_the_hub_zoo_ships_and_needs_only_the_hub():
    entries = read_zoo('hub')
    assert entries == read_zoo(SHIPPED / 'hub_zoo.yaml')
    assert len(entries) >= 6
    assert all(entry.timm or entry.hf for entry in entries)


def test_paths_are_relative_to_the_zoo_file_and_names_are_not_paths(tmp_path):
    (tmp_path / 'tuned').mkdir()
    (tmp_path / 'tuned' / 'config.json').touch()
    text = r"""models:
      - {name: a, config: cfg/a.py, checkpoint: runs\a.pth}
      - {name: b, config: 'mmdet::x/b.py', checkpoint: 'http://127.0.0.1/b.pth'}
      - {name: c, hf: tuned}
      - {name: d, hf: facebook/detr-resnet-50}"""
    assert read(tmp_path, text) == [
        ZooEntry('a', str(tmp_path / 'cfg/a.py'), str(tmp_path / 'runs/a.pth')),
        ZooEntry('b', 'mmdet::x/b.py', 'http://127.0.0.1/b.pth'),
        ZooEntry('c', hf=str(tmp_path / 'tuned')),
        ZooEntry('d', hf='facebook/detr-resnet-50'),
    ]


@pytest.mark.parametrize(
    'text',
    [
        'format: 1\nmodels:\n- name: no\n  timm: x\n  source_ap: 37.4\n  stride: 8\n  hf: null\n',
        '\ufeffModels: \r\n\r\n- Name: "no"\t\r\n  TIMM: x\r\n  Source AP: 37,4 %\r\n  stride: "8"',
    ],
)
def test_a_file_as_people_type_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == [ZooEntry('no', timm='x', source_ap=37.4, stride=8)]


@pytest.mark.parametrize(
    ('models', 'message'),
    [
        ('[]', 'lists no models'),
        ('[{name: a, timm: x}]\nformat: 2', 'format 2'),
        ('[resnet18]', 'model 1: an entry needs'),
        ('[{timm: x}]', 'no name'),
        ('[{name: a, config: a.py}]', 'exactly one of'),
        ('[{name: a, timm: x, hf: y}]', 'exactly one of'),
        ('[{name: a, timm: x, config: a.py}]', 'go with checkpoint'),
        ('[{name: a, timm: x}, {name: a, timm: y}]', "model 2: the name 'a' is taken"),
        ('[{name: a, chekpoint: x}]', "Did you mean 'checkpoint'"),
        ('[{name: a, timm: [x]}]', 'timm holds a list'),
        ('[{name: a, timm: x, source_ap: nan}]', 'must be a number'),
        ('[{name: a, timm: x, stride: 0}]', 'must be a whole number'),
        ('[{name: a, checkpoint: x, sha256: abc}]', 'hex digits'),
        ('[{name: a, checkpoint: x, cfg_options: [bias]}]', 'KEY=VALUE'),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, models, message):
    with pytest.raises(UserError, match=f'zoo.yaml.*{re.escape(message)}'):
        read(tmp_path, f'models: {models}')


FIELDS = st.sampled_from(['name', 'timm', 'hf', 'checkpoint', 'config', 'stride', 'cfg_options'])
VALUES = st.sampled_from(
    ['a', '~', '~nobody/x', '8', '[]', '[a=1]', '{a: b}', '', '"\\0"', 'x' * 300]
)


@given(st.dictionaries(FIELDS, VALUES, max_size=3))
def test_any_entry_is_read_or_refused(tmp_path_factory, fields):
    lines = ''.join(f'\n  {key}: {value}' for key, value in ({'name': 'a'} | fields).items())
    try:
        (entry,) = read(tmp_path_factory.mktemp('zoo'), f'models:\n-{lines}')
    except UserError as error:
        assert 'zoo.yaml' in str(error)
    else:
        assert [bool(entry.checkpoint), bool(entry.timm), bool(entry.hf)].count(True) == 1


def test_selecting_keeps_the_zoos_order_and_suggests_the_nearest_name():
    entries = read_zoo()
    assert select(entries, None) == entries
    chosen = select(entries, ['fcos_r50', 'dcn_r50', 'fcos_r50'])
    assert [entry.name for entry in chosen] == ['dcn_r50', 'fcos_r50']
    with pytest.raises(UserError, match="Did you mean 'retinanet_r18'"):
        select(entries, ['Retina_R18'])
