import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from support import layouts
from support.runs import omdet

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.errors import UserError
from mmdet_omdet.evaluation.metric import OmDetMetric
from mmdet_omdet.formats import load_image
from mmdet_omdet.models.text_tower import TextTower

pytestmark = pytest.mark.usefixtures('float32')


@pytest.fixture(scope='module')
def inferencer(trained):
    return OmDetInferencer(trained / 'run' / 'model.pth')


@pytest.fixture
def image(trained):
    return trained / 'marks' / 'val' / 'images' / 'val_000.jpg'


def detections(folder):
    return json.loads((folder / 'detections.json').read_text(encoding='utf-8'))


def test_files_folders_and_arrays_give_the_same_boxes(inferencer, image):
    pixels = load_image(image)
    inputs = [str(image), pixels, np.insert(pixels, 3, 255, axis=2), image.parent]
    found = inferencer(inputs, labels=['dog'], batch_size=1)['predictions']
    assert len(found) == 6
    assert found[0] == found[1] == found[2] == found[3] != found[4]
    assert found[0]['bboxes'][0] == pytest.approx(layouts.BOXES[1], abs=5)


def test_each_image_may_have_its_own_labels_in_any_script(inferencer, image):
    lists = [['St. John, red'], ['緑の箱'], ['dog', 'cat']]
    red, green, both = inferencer([image] * 3, labels=lists)['predictions']
    assert (red['label_names'][0], green['label_names'][0]) == ('St. John, red', '緑の箱')
    np.testing.assert_allclose([red['bboxes'][0], green['bboxes'][0]], layouts.BOXES, atol=5)
    assert [lists[2][label] for label in both['labels']] == both['label_names']


def test_a_name_stands_for_the_phrase_that_it_was_trained_with(inferencer, image):
    by_name, by_phrase = inferencer([image] * 2, [['cat'], ['a small feline']])['predictions']
    assert by_name['scores'] == pytest.approx(by_phrase['scores'], abs=1e-5)


@pytest.mark.parametrize(('count', 'shortlist'), [(1203, False), (1203, True), (5000, True)])
def test_the_last_of_thousands_of_labels_is_as_findable_as_the_first(
    trained, image, count, shortlist
):
    inferencer = OmDetInferencer(trained / 'run', shortlist=shortlist)
    assert inferencer.model.roi_head.shortlist == shortlist
    others = [f'thing {number}' for number in range(count - 1)]
    # Stored directly, these are labels that resemble nothing, and need no time in the tower.
    features = torch.randn(len(others), 384, generator=torch.Generator().manual_seed(0))
    inferencer.model.roi_head.text_encoder.store(others, features)
    first, last = inferencer([image] * 2, [['dog', *others], [*others, 'dog']], batch_size=1)[
        'predictions'
    ]
    assert (first['scores'], first['label_names']) == (last['scores'], last['label_names'])
    place = last['labels'].index(count - 1)
    assert last['bboxes'][place] == pytest.approx(layouts.BOXES[1], abs=6)


def test_detect_gives_the_boxes_that_test_scores(trained, tmp_path, monkeypatch):
    scored, compute = [], OmDetMetric.compute_metrics
    monkeypatch.setattr(
        OmDetMetric, 'compute_metrics', lambda *a: scored.extend(a[1]) or compute(*a)
    )
    model, report = trained / 'run' / 'model.pth', tmp_path / 'figures.json'
    assert omdet('test', model, '--data', trained / 'pets', '--out', report) == 0
    assert json.loads(report.read_text())['pets']['split'] == 'test'
    images = [result.record.image for _, result in scored]
    assert (
        omdet(
            'detect', model, *images, '--labels', 'dog', 'cat', '--score-thr', 0, '--out', tmp_path
        )
        == 0
    )
    expected = np.concatenate([result.boxes for _, result in scored])
    np.testing.assert_allclose([row['box'] for row in detections(tmp_path)], expected, atol=1e-3)


def test_the_models_own_labels_need_neither_tower_nor_hub(trained, image, tmp_path, monkeypatch):
    monkeypatch.delattr(TextTower, '_load')
    monkeypatch.delattr('timm.models._builder.load_pretrained')
    assert (
        omdet('detect', trained / 'run', image, '--score-thr', 0, '--out', tmp_path, '--blocks')
        == 0
    )
    assert {row['label'] for row in detections(tmp_path)} == {
        'cat',
        'dog',
        'St. John, red',
        '緑の箱',
    }
    assert set(detections(tmp_path)[0]) == {'image', 'label', 'score', 'box'}
    panels = cv2.imread(str(tmp_path / 'vis' / 'val_000_blocks.jpg')).shape[1] // layouts.WIDTH
    assert panels == 3  # the proposals and two blocks


def test_pictures_of_several_calls_never_replace_each_other(trained, inferencer, image, tmp_path):
    first, second = (shutil.copy(image, layouts.write_image(tmp_path / n / 'a.jpg')) for n in 'xy')
    layouts.write_file(tmp_path / 'vis' / 'val_000.jpg', "the user's own")
    pixels = load_image(image)

    def names(inferencer, *calls):
        results = [inferencer(inputs, out_dir=tmp_path) for inputs in calls]
        return [Path(path).stem for result in results for path in result['picture_paths']]

    files = ['a', 'y__a.jpg', 'images__val_000.jpg']
    assert names(inferencer, first, second, image) == files
    assert names(inferencer, [pixels, pixels], pixels) == ['array_0', 'array_1', 'array_2']
    again = names(OmDetInferencer(trained / 'run'), image, second, first, pixels)
    assert again == [*reversed(files), 'array_3']
    assert len(list((tmp_path / 'vis').iterdir())) == 8
    assert (tmp_path / 'vis' / 'val_000.jpg').read_text() == "the user's own"
    assert load_image(tmp_path / 'vis' / 'a.jpg').shape == pixels.shape


def test_pictures_never_replace_the_inputs(inferencer, image, tmp_path):
    shutil.copytree(image.parent, tmp_path / 'vis')
    with pytest.raises(UserError, match='would replace'):
        inferencer(tmp_path / 'vis', out_dir=tmp_path)


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (dict(labels=[]), 'at least one label'),
        (dict(labels=['cat', ' ']), 'no empty one'),
        (dict(labels=[['cat'], ['dog']]), 'for each of 1 inputs'),
        (dict(inputs=np.zeros((9, 9, 3))), 'uint8'),
        (dict(inputs=layouts.picture()), 'uint8'),
        (dict(inputs=np.zeros((1, 900), np.uint8)), 'too narrow'),
    ],
)
def test_bad_arguments_are_named(inferencer, image, arguments, message):
    with pytest.raises(UserError, match=message):
        inferencer(**dict(inputs=image) | arguments)
