"""Two data sets whose images look different, from training to the exported graph."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from support import layouts, scenes
from support.runs import omdet, thin_config, train
from support.tiny_owl import changes_for, save_owl

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.apis import demo_data
from mmdet_omdet.apis.test import test as measure
from mmdet_omdet.engine.homes import HomeFinder
from mmdet_omdet.evaluation import metric
from mmdet_omdet.models import crowds
from mmdet_omdet.models.backbone import TimmBackbone

pytestmark = pytest.mark.usefixtures('float32')
SETS = dict(sea=(0, ['fish', 'rock']), land=(1, ['deer', 'rock']))
EVERY = {'fish', 'deer', 'rock'}


def picture(name, seed):
    pixels = scenes.scene(seed, 96, 64) // 4
    pixels[..., SETS[name][0]] += 190
    return pixels


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp('homes')
    for name, (channel, classes) in SETS.items():
        for split, seeds in dict(train=range(20), val=range(50, 53)).items():
            images = {f'{split}{seed}.png': picture(name, 100 * channel + seed) for seed in seeds}
            scenes.write(root / name, images, split)
        layouts.write_file(root / name / 'data.yaml', f'names: {classes}')
    train(root / 'run', root / 'sea', root / 'land', config=thin_config(root))
    return root


@pytest.fixture
def uncrowded(monkeypatch):
    """So young a model takes every image for a crowd, and runs it again."""
    monkeypatch.setattr(crowds, 'CROWDED_SCORE', 2)


def detect(model, name, labels=None, **options):
    return OmDetInferencer(model, **options)(picture(name, 999), labels)['predictions'][0]


def labels_in(model, name, **options):
    return set(detect(model, name, **options)['label_names'])


@pytest.mark.parametrize('fast', '01')
def test_asked_for_all_labels_an_image_gets_what_its_own_list_gives(root, fast, monkeypatch):
    monkeypatch.setenv('OMDET_FAST', fast)
    for name, (_, classes) in SETS.items():
        merged, own = detect(root / 'run', name), detect(root / 'run', name, classes, anywhere=True)
        assert set(merged['label_names']) == set(classes)
        assert merged['scores'] == pytest.approx(own['scores'], rel=1e-4)
    assert not labels_in(root / 'run', 'land', labels=['Fish'])
    assert labels_in(root / 'run', 'land', anywhere=True) == EVERY


def test_detect_names_the_asked_labels_that_stay_at_home(root, tmp_path, capsys):
    command = 'detect', root / 'run', root / 'land' / 'val', '--out', tmp_path, '--score-thr', 0
    for options in ([], ['--anywhere']):
        assert omdet(*command, '--no-pictures', '--labels', 'fish', 'rock', *options) == 0
        rows = json.loads((tmp_path / 'detections.json').read_text())
        assert any(row['label'] == 'fish' for row in rows) == bool(options)
        assert ('set (1): fish.' in capsys.readouterr().err) == (not options)


@pytest.mark.usefixtures('uncrowded')
def test_the_merged_list_is_scored_in_the_same_pass(root, monkeypatch):
    seen, forward = [], TimmBackbone.forward
    monkeypatch.setattr(TimmBackbone, 'forward', lambda *a: seen.append(len(a[1])) or forward(*a))
    monkeypatch.setattr(metric, 'CONFIDENT_SCORE', 0)
    row = measure(root / 'run', [root / 'sea'])['sea']
    assert (row['AP_merged'], row['other_labels']) == (pytest.approx(row['AP']), 0)
    assert sum(seen) == row['images']
    assert measure(root / 'run', [root / 'sea'], anywhere=True)['sea']['other_labels'] == 1
    validated = json.loads((root / 'run' / 'metrics.json').read_text())
    assert validated['sea']['AP_merged'] == pytest.approx(validated['sea']['AP'])


@pytest.mark.usefixtures('uncrowded')
def test_the_graph_keeps_labels_at_home(root, tmp_path):
    assert omdet('export', root / 'run', '--out', tmp_path / 'm.onnx', '--shape', 64, 96) == 0
    session = onnxruntime.InferenceSession(tmp_path / 'm.onnx')
    stored = np.load(tmp_path / 'm.labels.npz')
    for name, (_, classes) in SETS.items():
        inputs = dict(image=picture(name, 999), size=np.array([64, 96]))
        _, scores = session.run(None, inputs | dict(label_features=stored['features']))
        assert set(stored['names'][scores.max(0) > 1e-6]) == set(classes)
        assert scores.max() == pytest.approx(detect(root / 'run', name)['scores'][0], rel=1e-3)


def test_tuning_on_one_set_surveys_nothing_and_keeps_no_stale_homes(root, tmp_path, monkeypatch):
    monkeypatch.delattr(HomeFinder, '_looks')
    options = dict(config=thin_config(tmp_path), options=['--from', root / 'run'])
    assert 'AP_merged' not in train(tmp_path / 'run', root / 'sea', **options)['sea']
    assert labels_in(tmp_path / 'run', 'land') == {'fish', 'rock'}


def test_replay_a_prompt_and_a_resumed_run_have_homes(root, tmp_path):
    config, both = thin_config(tmp_path), (root / 'sea', root / 'land')
    train(tmp_path / 'sea', both[0], config=config)
    for name, data, options in (
        ('both', both[1:], ['--replay']),
        ('prompt', both, ['--tune', 'prompt']),
    ):
        train(tmp_path / name, *data, config=config, options=['--from', tmp_path / 'sea', *options])
    train(
        tmp_path / 'prompt',
        *both,
        config=config,
        steps=3,
        options=['--from', tmp_path / 'sea', '--tune', 'prompt', '--resume'],
    )
    assert labels_in(tmp_path / 'both', 'land') == {'deer', 'rock'}
    prompt = tmp_path / 'prompt' / 'prompt.pth'
    for name, (_, classes) in SETS.items():
        assert labels_in(tmp_path / 'sea', name, prompt=prompt) == set(classes)


@pytest.mark.parametrize('buffers', [False, True])
def test_the_homes_are_those_of_the_averaged_weights(root, tmp_path, buffers, monkeypatch):
    weights, looks = [], HomeFinder._looks

    def watched(home_finder):
        weights.append(home_finder._detector.model.neck.fpn_convs[0].conv.weight.clone())
        return looks(home_finder)

    monkeypatch.setattr(HomeFinder, '_looks', watched)
    hook = f"custom_hooks = [dict(type='EMAHook', momentum=0.5, update_buffers={buffers})]"
    train(tmp_path / 'run', root / 'sea', root / 'land', config=thin_config(tmp_path, hook))
    saved = torch.load(tmp_path / 'run' / 'model.pth', weights_only=True)['state_dict']
    (surveyed,) = weights
    assert torch.equal(surveyed, saved['neck.fpn_convs.0.conv.weight'])
    assert labels_in(tmp_path / 'run', 'land') == {'deer', 'rock'}


def test_omdet_open_keeps_its_labels_at_home_and_other_words_everywhere(root, tmp_path):
    save_owl(tmp_path / 'owl')
    changes = (f'{key}={value}' for key, value in changes_for(tmp_path / 'owl').items())
    options = dict(config='omdet_open', options=['--cfg-options', *changes])
    assert (
        train(tmp_path / 'run', root / 'sea', root / 'land', **options)['sea']['other_labels'] == 0
    )
    assert labels_in(tmp_path / 'run', 'land', labels=['fish', 'zebra']) == {'zebra'}


@pytest.mark.usefixtures('uncrowded')
def test_sets_that_look_alike_and_label_differently_keep_every_label(tmp_path, monkeypatch):
    monkeypatch.setattr(demo_data, 'IMAGES', dict(train=80, val=2))
    *sets, _ = demo_data.write_demo_data(tmp_path / 'data')
    assert 'AP_merged' in train(tmp_path / 'run', *sets, config=thin_config(tmp_path))['shapes']
    assert OmDetInferencer(tmp_path / 'run').detector.text_encoder.homes is None
