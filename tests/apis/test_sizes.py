import pytest

from mmdet_omdet.apis.configs import keep_size, load_config, mixtures
from mmdet_omdet.apis.sizes import at_size


def pipeline(*steps):
    return [dict(type='LoadImageFromFile'), *steps, dict(type='PackDetInputs')]


def resize(scale, keep_ratio=True):
    return dict(type='Resize', scale=scale, keep_ratio=keep_ratio)


def resizing_after_start(name, stored):
    config = load_config(name)
    keep_size(config, stored)
    return [[s for s in data.pipeline if 'Resize' in s['type']] for data in mixtures(config)]


@pytest.mark.parametrize(
    'steps',
    [
        [resize((1333, 800))],
        [resize((640, 480), keep_ratio=False)],
        [dict(type='FixShapeResize', width=64, height=32)],
        [dict(type='Resize', scale_factor=0.5)],
        [],
    ],
)
def test_a_start_keeps_its_resizing_for_training_and_testing(steps):
    assert resizing_after_start('omdet_nano', pipeline(*steps)) == [steps] * 3


@pytest.mark.parametrize(
    ('scale', 'ends'),
    [
        ((1333, 800), [(1333, 480), (1333, 800)]),
        ((1000, 600), [(1000, 360), (1000, 600)]),
        ((320, 320), [(192, 192), (320, 320)]),
    ],
)
def test_random_training_scales_end_at_the_size_of_the_start(scale, ends):
    (training,), validation, _ = resizing_after_start('omdet_t', pipeline(resize(scale)))
    assert [training.scales[0], training.scales[-1]] == ends
    assert validation == [resize(scale)]


def test_another_size_than_the_trained_one_is_applied_and_said(capsys):
    trained = pipeline(resize((320, 320)))
    assert at_size(trained, None) == at_size(trained, 320) == trained
    assert not capsys.readouterr().err
    assert at_size(trained, 640) == pipeline(resize((640, 640)))
    assert 'trained at 320 pixels. At 640' in capsys.readouterr().err
    assert trained == pipeline(resize((320, 320)))


@pytest.mark.parametrize(
    ('steps', 'expected'),
    [
        ([], [resize((320, 320))]),
        ([dict(type='Resize', scale_factor=2)], [resize((320, 320))]),
        ([resize((640, 480), keep_ratio=False)], [resize((320, 240), keep_ratio=False)]),
        (
            [resize((640, 640)), dict(type='Pad', size=(640, 640))],
            [resize((320, 320)), dict(type='Pad', size=(320, 320))],
        ),
    ],
)
def test_a_size_takes_effect_in_any_pipeline(steps, expected):
    assert at_size(pipeline(*steps), 320) == pipeline(*expected)
