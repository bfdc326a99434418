import json

import pytest
import torch
from support import layouts
from support.runs import omdet
from support.tiny_omdet import LEARNED, predict, sample, tiny_model

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.models.text_encoder import MANY_NAMES

pytestmark = pytest.mark.usefixtures('float32')
OWN = {'shark': 'shark', 'fire_truck': 'fire_truck', 'RBC': 'red blood cell'}
NOTE = 'It gives no box for'


def model_of(*vocabularies, changes=None):
    model = tiny_model(changes)
    model.roi_head.text_encoder.adopt(vocabularies)
    return model


@pytest.fixture(scope='module')
def model():
    return model_of(OWN)


def found_names(model, names, **meta):
    return set(predict(model, sample(names, **meta))[0].label_names)


def test_an_unknown_word_gets_no_box_changes_no_other_and_is_named_once(model, capsys):
    alone, mixed, none = predict(model, *map(sample, (['shark'], ['bus', 'shark'], ['bus'])))
    torch.testing.assert_close(mixed.scores, alone.scores)
    assert set(mixed.labels.tolist()) == {1}
    assert len(none) == len(predict(model, sample(['bus']))[0]) == 0
    assert capsys.readouterr().err.count(f'{NOTE} (1): bus.') == 1


@pytest.mark.parametrize(
    ('asked', 'own'),
    [('Fire Truck', 'fire_truck'), ('the Sharks', 'shark'), ('Red blood cells', 'RBC')],
)
def test_a_name_is_known_however_it_is_typed(model, asked, own):
    retyped, exact = predict(model, sample([asked]), sample([own]))
    assert set(retyped.label_names) == {asked}
    torch.testing.assert_close(retyped.scores, exact.scores)


def test_a_given_phrase_stands_and_so_does_a_known_name_in_a_caption(model):
    assert found_names(model, ['x'], phrases={'x': 'a big fish'}) == {'x'}
    phrases = ['a grey shark', 'a boat']
    assert found_names(model, phrases, caption=' and '.join(phrases)) == {'a grey shark'}
    assert not found_names(model, ['shark fin soup'])


@pytest.mark.parametrize('kind', ['captions', 'many names', "the paper's", 'asked anyway'])
def test_other_models_answer_any_word(kind, capsys):
    changes = {"the paper's": LEARNED, 'asked anyway': {'test_cfg.rcnn.any_word': True}}.get(kind)
    model = model_of(OWN, *[{}] * (kind == 'captions'), changes=changes)
    encoder = model.roi_head.text_encoder
    if kind == 'many names':
        encoder.store(list(map(str, range(MANY_NAMES))), torch.randn(MANY_NAMES, 384))
    encoder.adopt([OWN])  # Tuning on a few names unlearns none of this.
    encoder.load_state_dict(encoder.state_dict())
    assert found_names(model, ['bus']) == {'bus'}
    assert NOTE not in capsys.readouterr().err


def test_the_commands_say_so_once_and_guess_if_told_to(trained, tmp_path, capsys):
    data = layouts.yolo(tmp_path / 'traffic', ('bus', 'tram'))
    detect = 'detect', trained / 'run', data / 'val' / 'images', '--labels', 'bus', '--score-thr', 0
    for options, is_guessed in (((), False), (['--any-word'], True)):
        assert omdet(*detect, '--out', tmp_path, '--no-pictures', *options) == 0
        assert bool(json.loads((tmp_path / 'detections.json').read_text())) == is_guessed
        assert capsys.readouterr().err.count(NOTE) == (not is_guessed)
        assert omdet('test', trained / 'run', '--data', data, *options) == 0
        assert capsys.readouterr().err.count(NOTE) == (not is_guessed)


def test_an_old_model_of_several_sets_may_have_read_captions(trained, tmp_path):
    content = torch.load(trained / 'run' / 'model.pth', weights_only=True)
    key = 'roi_head.text_encoder.words'
    words = json.loads(content['state_dict'][key].numpy().tobytes())
    old = json.dumps({name: words[name] for name in ('labels', 'phrases')}).encode()
    content['state_dict'][key] = torch.tensor(list(old), dtype=torch.uint8)
    for is_guessed in (True, False):
        torch.save(content, tmp_path / 'model.pth')
        assert OmDetInferencer(tmp_path).label_features(['bus']).any() == is_guessed
        content['meta']['omdet']['data']['train'].pop()
