import os

import pytest
import torch
from support.runs import omdet
from support.tiny_zoo import MODELS, tiny_weights

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.errors import UserError
from mmdet_omdet.zoo.checkpoint import Checkpoint
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.mmdet_models import read_config


@pytest.fixture
def content(trained):
    return torch.load(trained / 'run' / 'model.pth', weights_only=True)


def opened(content, folder):
    torch.save(content, folder / 'changed.pth')
    return OmDetInferencer(folder / 'changed.pth')


@pytest.mark.parametrize('place', ['model', 'pipeline', 'nms'])
def test_a_config_that_names_a_function_is_refused(content, tmp_path, place):
    own, marker = content['meta']['omdet'], tmp_path / 'ran'
    call = dict(type='os.makedirs', name=str(marker))
    if place == 'model':
        own['model']['backbone'] = call
    elif place == 'pipeline':
        own['pipeline'].append(call)
    else:
        own['model']['test_cfg']['nms'] = dict(type=f'__import__("os").mkdir("{marker}")')
    with pytest.raises(UserError, match='could run code'):
        opened(content, tmp_path)
    assert not marker.exists()


def test_config_strings_and_pickled_code_are_never_run(content, trained, tmp_path, capsys):
    marker = tmp_path / 'ran'
    code = f'import os; os.mkdir({str(marker)!r})'
    content['meta'].update(cfg=code, config=code)
    assert 'cat' in opened(content, tmp_path).labels

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    torch.save(content | {'extra': Payload()}, path := tmp_path / 'code.pth')
    assert omdet('detect', path, trained / 'pets', '--out', tmp_path) == 1
    assert omdet('train', 'omdet_nano', '--data', trained / 'pets', '--from', path) == 1
    assert capsys.readouterr().err.count('could run code') == 2
    assert not marker.exists()


def test_a_teachers_config_file_is_not_run(tmp_path):
    (tmp_path / 'teacher.py').write_text(f'open({str(tmp_path / "ran")!r}, "w")')
    config, options = MODELS['retina']
    model = read_config(ZooEntry('student', config, cfg_options=options)).to_dict()['model']
    model |= dict(type='KnowledgeDistillationSingleStageDetector', teacher_ckpt='gone.pth')
    model |= dict(teacher_config=str(tmp_path / 'teacher.py'))
    built = Checkpoint(model, [], {}, (), tiny_weights('retina')).build()
    assert built.bbox_head.num_classes == 80 and not (tmp_path / 'ran').exists()


def test_a_later_format_is_refused(content, tmp_path):
    assert content['meta']['omdet']['format'] == 2
    content['meta']['omdet']['format'] = 3
    with pytest.raises(UserError, match='format 3.*Upgrade'):
        opened(content, tmp_path)
