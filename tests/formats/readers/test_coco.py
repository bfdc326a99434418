import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from support import layouts
from support.layouts import BOXES, CAPTION

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import open_data


@pytest.fixture
def read(tmp_path):
    layouts.write_image(tmp_path / 'a.jpg')
    return lambda content: open_data(layouts.write_file(tmp_path / 'a.json', content)).read('all')


@pytest.fixture
def content():
    return layouts.coco_json(['a.jpg'])


def test_real_annotations_are_those_that_pycocotools_reads(shared_data):
    path = shared_data / 'tiny_coco' / 'annotations' / 'instances_val2017.json'
    split, reference = open_data(path).read('val'), COCO(path)
    for record, image in zip(split.records, reference.dataset['images'], strict=True):
        objects = reference.imgToAnns[image['id']]
        sizes = np.hstack([record.boxes[:, :2], record.boxes[:, 2:] - record.boxes[:, :2]])
        assert record.image.endswith(image['file_name'])
        assert sizes == pytest.approx(np.reshape([o['bbox'] for o in objects], (-1, 4)), abs=0.02)
        assert record.areas == pytest.approx([o['area'] for o in objects])
        assert record.crowd.tolist() == record.ignored.tolist() == [o['iscrowd'] for o in objects]
        names = [reference.cats[o['category_id']]['name'] for o in objects]
        assert [split.classes[label] for label in record.labels] == names


@pytest.mark.parametrize('section', ['images', 'annotations', 'categories'])
def test_numbers_may_be_strings(section, read, content):
    content[section] = json.loads(json.dumps(content[section]), parse_int=str)
    (record,) = read(content).records
    assert np.array_equal(record.boxes, BOXES)
    assert record.labels.tolist() == [0, 1] and not record.ignored.any()


def test_splits_share_their_classes_whatever_each_file_lists(tmp_path):
    layouts.coco(tmp_path, ('zebra', 'ant'), ['train'])
    source = open_data(layouts.coco(tmp_path, ('bee', 'zebra'), ['val']))
    training, validation = source.read('train'), source.read('val')
    assert training.classes == validation.classes == ('ant', 'bee', 'zebra')
    assert training.records[0].labels.tolist() == [2, 0]
    assert validation.records[0].labels.tolist() == [1, 2]


def test_roboflows_parent_category_is_no_class_unless_a_class_shares_its_name(tmp_path):
    assert open_data(layouts.roboflow(tmp_path / 'a')).read('val').classes == ('cat', 'dog')
    root = layouts.roboflow(tmp_path / 'b', ('cat', 'things'))
    assert open_data(root).read('val').classes == ('cat', 'things')


def test_the_other_files_of_cocos_download_are_no_splits(tmp_path, content):
    root = layouts.coco(tmp_path)
    for name in ('captions_val2017', 'person_keypoints_val2017', 'image_info_test2017'):
        layouts.write_file(root / 'annotations' / f'{name}.json', content)
    layouts.write_file(root / 'annotations' / 'lvis_v1_val.json', content)
    source = open_data(root)
    assert source.splits == ('train2017', 'val2017', 'lvis_v1_val')
    assert source.read_held_out().name == 'val2017'


def test_boxes_are_clipped_and_those_without_area_counted(read, content):
    boxes = [
        [-10, 50, 30, 90],
        [5, 5, 0, 9],
        [200, 5, 9, 9],
        [-1, -1, -1, -1],
        [],
        ['nan', 0, 9, 9],
    ]
    content['annotations'] = [dict(image_id=0, category_id=1, bbox=box) for box in boxes]
    split = read(content)
    assert split.records[0].boxes.tolist() == [[0, 50, 20, 64]]
    assert split.dropped == 5
    assert split.problems == ['Boxes without area inside their image, left out (5): a.jpg.']


def test_boxes_of_an_unlisted_image_are_counted(read, content):
    content['annotations'][0]['image_id'] = 77
    split = read(content)
    assert np.array_equal(split.records[0].boxes, BOXES[1:])
    assert 'id 77' in split.problems[0]


@pytest.mark.parametrize(
    ('change', 'message'),
    [
        (lambda c: c['annotations'][1].update(category_id=9), 'category_id 9'),
        (lambda c: c['annotations'][1].update(bbox=[1, 2, 3]), 'not x, y, width, height'),
        (lambda c: c['annotations'][1].update(bbox='wide'), r'annotations\[1\].bbox'),
        (lambda c: [a.update(bbox=[0.1, 0.1, 0.5, 0.5]) for a in c['annotations']], 'fractions'),
        (lambda c: c['images'].append(dict(id=0, file_name='b.jpg')), 'more than one image'),
        (lambda c: c['images'][0].pop('file_name'), 'no file_name'),
    ],
)
def test_a_faulty_file_is_named_with_its_fault(change, message, read, content):
    change(content)
    with pytest.raises(UserError, match=rf'a\.json.*{message}'):
        read(content)


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('', 'empty'),
        ('{\n"images": [],\n}', 'line 3'),
        ('{"images": [', 'truncated'),
        ('{"info": ' + '[' * 1_000_000, 'nested too deeply'),
    ],
    ids=['empty', 'comma', 'cut', 'deep'],
)
def test_broken_json_is_refused_with_the_cause(text, message, read):
    with pytest.raises(UserError, match=message):
        read(text)


def test_lvis_gives_its_federated_lists_and_frequencies(tmp_path):
    split = open_data(layouts.lvis(tmp_path)).read('val')
    assert split.frequency == {'cat': 'f', 'dog': 'c', 'sea_lion_(animal)': 'r'}
    assert [record.negatives for record in split.records] == [(2,)] * 3
    assert [record.not_exhaustive for record in split.records] == [(1,), (), ()]
    assert 'train2017' in split.records[-1].image


def test_two_mentions_of_a_phrase_share_a_label_but_not_a_number(read):
    content = layouts.mdetr_json(['a.jpg'])
    content['images'][0]['caption'] = 'a t-shirt and a t-shirt'
    content['annotations'][0]['tokens_positive'] = [[4, 9], [2, 3], [0, 1]]
    content['annotations'][1]['tokens_positive'] = [[14, 23]]
    split = read(content)
    first, second = split.records
    assert [split.classes[label] for label in first.labels] == ['a t-shirt'] * 2
    assert first.mentions.tolist() == [0, 1]
    assert second.caption == CAPTION


def test_a_phrase_that_refers_to_nothing_is_a_negative_and_no_box(read):
    content = layouts.mdetr_json(['a.jpg'])
    content['annotations'][0].update(empty=True, bbox=[0, 0, 0, 0], iscrowd=-1, category_id=-1)
    split = read(content)
    assert [split.classes[label] for label in split.records[0].negatives] == ['A red cat']
    assert (len(split.records[0].boxes), split.dropped) == (1, 0)


@pytest.mark.parametrize('damage', [lambda text: '', lambda text: '// checked\n' + text])
def test_a_broken_file_in_a_folder_is_not_passed_over(damage, tmp_path):
    file = layouts.lvis(tmp_path) / 'annotations' / 'lvis_v1_val.json'
    file.write_text(damage(file.read_text()))
    with pytest.raises(UserError, match=file.name):
        open_data(tmp_path).read_training()
