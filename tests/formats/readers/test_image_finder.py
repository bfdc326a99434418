from pathlib import Path

import pytest
from support import layouts

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import open_data


def found(root, names, files, annotations='annotations/train.json'):
    for file in files:
        layouts.write_image(root / file)
    source = open_data(layouts.write_file(root / annotations, layouts.coco_json(names)))
    records = source.read_leniently(source.splits[0]).records
    return [Path(record.image).relative_to(root).as_posix() for record in records]


@pytest.mark.parametrize(
    'name',
    [
        'café 1.jpg',
        'CAFÉ 1.JPG',
        'cafe\u0301 1.jpg',
        'café 1.png',
        ' café 1.jpg ',
        'images\\café 1.jpg',
        '../images/café 1.jpg',
        'C:\\Users\\me\\photos\\café 1.jpg',
        '/home/me/photos/café 1.jpg',
    ],
)
def test_a_name_finds_its_image_however_it_is_written(name, tmp_path):
    assert found(tmp_path, [name], ['images/café 1.jpg']) == ['images/café 1.jpg']


def test_a_missing_image_is_not_replaced_by_its_namesake_in_another_split(tmp_path):
    files = ['train/1.jpg', 'val/1.jpg', 'val/2.jpg']
    assert found(tmp_path, ['1.jpg', '2.jpg'], files) == ['train/1.jpg']


def test_a_missing_image_is_not_replaced_by_its_namesake_in_another_folder(tmp_path):
    files = ['left/1.jpg', 'right/2.jpg']
    assert found(tmp_path, ['left/1.jpg', 'left/2.jpg'], files) == ['left/1.jpg']


def test_two_names_never_share_the_one_file_that_is_left(tmp_path):
    assert found(tmp_path, ['left/1.jpg', 'right/1.jpg'], ['images/1.jpg']) == []


def test_labels_in_a_splits_folder_never_take_the_images_of_another(tmp_path):
    root = tmp_path / 'data'
    layouts.write_image(root / 'train' / 'images' / '1.jpg')
    for split in ('train', 'val'):
        layouts.write_file(root / split / 'labels' / '1.txt', layouts.yolo_rows())
    assert open_data(root).read_leniently('val').records == []


def test_images_found_in_the_folder_of_another_split_are_pointed_out(tmp_path):
    layouts.write_image(tmp_path / 'train' / '1.jpg')
    layouts.write_file(tmp_path / 'val.json', layouts.coco_json(['1.jpg']))
    assert 'Check that they are its own' in open_data(tmp_path).read('val').problems[0]


def test_a_neighbouring_data_set_is_not_searched(tmp_path):
    assert found(tmp_path, ['1.jpg'], ['theirs/images/1.jpg'], 'ours/train.json') == []


def test_lvis_finds_the_images_of_coco_beside_it(tmp_path):
    layouts.lvis(tmp_path / 'coco')
    (tmp_path / 'coco' / 'annotations').rename(tmp_path / 'lvis_v1')
    assert len(open_data(tmp_path / 'lvis_v1').read('val').records) == layouts.COUNT


def test_two_equally_likely_files_are_an_error_that_names_both(tmp_path):
    with pytest.raises(UserError, match=r'a/1\.jpg or .*b/1\.jpg.*--images'):
        found(tmp_path, ['1.jpg'], ['a/1.jpg', 'b/1.jpg'])


@pytest.mark.parametrize(
    'folder', ['{kind}/{video}', '{video}/{kind}', '{kind}_2024/{video}', '{video}/{kind}_2024']
)
def test_frames_with_the_same_names_stay_with_their_own_video(folder, tmp_path):
    for label, video in enumerate('abc'):
        layouts.write_image(tmp_path / folder.format(kind='images', video=video) / '1.jpg')
        labels = tmp_path / folder.format(kind='labels', video=video) / '1.txt'
        layouts.write_file(labels, f'{label} .5 .5 .5 .5')
    records = open_data(tmp_path).read('all').records
    assert ['abc'[r.labels[0]] in Path(r.image).parts for r in records] == [True] * 3


@pytest.mark.parametrize(
    ('write', 'labels', 'copy'),
    [
        (layouts.yolo, 'train/labels', 'train/labels_old'),
        (layouts.yolo, 'train/labels', 'train/images'),
        (layouts.yolo, 'train/labels', 'runs/detect/predict/labels'),
        (layouts.voc, 'Annotations', 'Annotations backup'),
    ],
)
def test_a_second_copy_of_the_labels_is_not_read(write, labels, copy, tmp_path):
    root = write(tmp_path / 'data')
    for file in list((root / labels).iterdir()):
        stale = '0 .1 .1 .1 .1' if file.suffix == '.txt' else layouts.voc_xml('', ['cat'])
        layouts.write_file(root / copy / file.name, stale)
    assert [len(record.boxes) for record in open_data(root).read_training().records] == [2, 2, 2]


def test_two_equally_likely_sets_of_labels_are_an_error_that_names_both(tmp_path):
    layouts.write_image(tmp_path / 'photos' / '1.jpg')
    for person in ('first', 'second'):
        layouts.write_file(tmp_path / person / '1.txt', layouts.yolo_rows())
    with pytest.raises(UserError, match=r'both in .*first and in .*second'):
        open_data(tmp_path).read('all')
    assert len(open_data(tmp_path / 'first', tmp_path / 'photos').read('all').records) == 1


@pytest.mark.parametrize(
    ('annotations', 'is_far'),
    [('train/annotations/a.json', False), ('coco/a.json', False), ('pets/coco/a.json', True)],
)
def test_images_found_far_from_the_annotations_are_pointed_out(annotations, is_far, tmp_path):
    layouts.write_image(tmp_path / 'img' / '1.jpg')
    file = layouts.write_file(tmp_path / annotations, layouts.coco_json(['1.jpg']))
    source = open_data(file)
    assert (f'from {tmp_path / "img"}' in str(source.read(source.splits[0]).problems)) == is_far
    named = open_data(file, images=tmp_path / 'img')
    assert named.read(named.splits[0]).problems == []
