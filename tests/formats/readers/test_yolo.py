import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import layouts

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import open_data
from mmdet_omdet.formats.readers.number_rows import read_table, rows_of


@pytest.fixture
def root(tmp_path):
    return layouts.yolo(tmp_path / 'data')


def read(root, rows):
    layouts.write_file(root / 'train' / 'labels' / 'train_000.txt', rows)
    return open_data(root).read('train').records[0]


@pytest.mark.parametrize(
    'rows',
    [
        '1.0\t0.5\t5e-1\t.5\t.25',
        '1 0,5 0,5 0,5 0,25',
        '1,0.5,0.5,0.5,0.25,',
        '1, 0.5, 0.5, 0.5, 0.25',
        'Labels\nClass;X;Y;W;H\n1;0,5;0,5;0,5;0,25;;\n;;;;',
        '# checked\n"1" "0.5" "0.5" "0.5" "0.25"',
        '1 0.5 0.5 0.5 0.25 0.93',
        '1 0.25 0.375 0.75 0.5 0.5 0.625',
    ],
)
def test_a_row_reads_the_same_however_it_is_written(rows, root):
    record = read(root, rows)
    assert (record.boxes.tolist(), record.labels.tolist()) == ([[24, 24, 72, 40]], [1])


def test_keypoints_are_not_taken_for_a_polygon(root):
    with (root / 'data.yaml').open('a') as file:
        file.write('kpt_shape: [2, 2]\n')
    assert read(root, '1 0.5 0.5 0.5 0.25 0 0 1 1').boxes.tolist() == [[24, 24, 72, 40]]


@pytest.mark.parametrize(
    ('row', 'message'),
    [
        ('2 .5 .5 .5 .5', r'class is 2.*data\.yaml'),
        ('0.5 .5 .5 .5 .5', 'class is 0.5'),
        ('cat .5 .5 .5 .5', "'cat' is not a number"),
        ('0 .5 nan .5 .5', "'nan' is not a number"),
        ('0 .5 .5 .5', '4 numbers'),
        ('0 48 32 20 20', 'pixels'),
    ],
)
def test_a_faulty_row_is_named_with_its_line(row, message, root):
    with pytest.raises(UserError, match=rf'train_000\.txt, line 3: .*{message}'):
        read(root, f'0 .5 .5 .5 .5\n\n{row}\n')


def test_a_file_of_words_is_not_taken_for_an_image_without_objects(root):
    with pytest.raises(UserError, match=r'train_000\.txt, line 1'):
        read(root, 'Access denied')


@given(files=st.lists(st.lists(st.lists(st.floats(-9, 9), min_size=5, max_size=5), max_size=3)))
def test_reading_files_together_agrees_with_reading_them_by_line(tmp_path_factory, files):
    paths = [str(tmp_path_factory.getbasetemp() / f'rows{i}.txt') for i in range(len(files))]
    for path, rows in zip(paths, files, strict=True):
        np.savetxt(path, rows)
    table, owners = read_table(paths, 5, str)
    expected = [(i, row) for i, path in enumerate(paths) for _, row in rows_of(path)]
    assert list(zip(owners.tolist(), table.tolist(), strict=True)) == expected


@pytest.mark.parametrize(
    'names', ['[no, 1]', '\n  - no\n  - 1', '\n  1: 1\n  0: no', "{'0': 'no', '1': ' 1 '}"]
)
def test_names_stay_names_as_a_list_or_a_map(names, root):
    layouts.write_file(root / 'data.yaml', f'Names: {names}')
    assert open_data(root).read('val').classes == ('no', '1')


@pytest.mark.parametrize(
    'paths',
    [
        'train: /content/set-3/a/images\nval: /content/set-3/b/images',
        'train: D:\\sets\\a\\images\\\nval: D:\\sets\\b\\images\\',
        'path: ../datasets/old\ntrain: [a/images]\nval: b\ntest:',
        'train: ../a/images\nval: list.txt',
    ],
)
def test_the_paths_of_another_machine_give_the_splits(paths, root):
    (root / 'train').rename(root / 'a')
    (root / 'val').rename(root / 'b')
    layouts.write_file(root / 'list.txt', '\n'.join(f'./b/images/val_00{i}.jpg' for i in range(3)))
    layouts.write_file(root / 'data.yaml', f'names: [cat, dog]\n{paths}')
    source = open_data(root)
    assert source.splits == ('train', 'val')
    for split in source.splits:
        records = source.read(split).records
        assert [(split in r.image[-13:], len(r.boxes)) for r in records] == [(True, 2)] * 3


def test_a_yaml_file_kept_elsewhere_leads_to_its_data(root, tmp_path):
    text = (root / 'data.yaml').read_text() + 'path: ../data\n'
    source = open_data(layouts.write_file(tmp_path / 'configs' / 'pets.yaml', text))
    assert (source.name, len(source.read('val').records)) == ('pets', 3)


def test_darknets_lists_and_names_are_read(tmp_path):
    root = layouts.yolo(tmp_path, folder='obj')
    (root / 'data.yaml').unlink()
    layouts.write_file(root / 'obj.names', 'big cat\r\n犬\r\n\r\n')
    layouts.write_file(root / 'train.txt', 'data/obj/train_000.jpg\ndata/obj/train_001.jpg')
    layouts.write_file(root / 'valid.txt', 'data/obj/val_000.jpg')
    source = open_data(root)
    training = source.read_training()
    assert (training.classes, len(training.records)) == (('big cat', '犬'), 2)
    assert 'Label files in no split, not used (3)' in training.problems[0]
    assert len(source.read_held_out().records) == 1


@pytest.mark.parametrize('has_yaml', [True, False])
def test_an_empty_or_missing_label_file_is_an_image_without_objects(has_yaml, root):
    if not has_yaml:
        (root / 'data.yaml').unlink()
    (root / 'val' / 'labels' / 'val_000.txt').write_text('')
    (root / 'val' / 'labels' / 'val_001.txt').unlink()
    layouts.write_file(root / 'val' / 'labels' / 'gone.txt', layouts.yolo_rows())
    split = open_data(root).read('val')
    assert [len(record.boxes) for record in split.records] == [0, 0, 2]
    assert 'val_001.jpg' in split.problems[0] and 'gone' in split.problems[1]
    assert split.classes == (('cat', 'dog') if has_yaml else ('0', '1'))


def test_a_label_file_that_is_named_like_a_split_is_read(tmp_path):
    layouts.yolo(tmp_path)
    layouts.write_image(tmp_path / 'train' / 'images' / 'train2017.jpg')
    layouts.write_file(tmp_path / 'train' / 'labels' / 'train2017.txt', layouts.yolo_rows())
    assert [len(record.boxes) for record in open_data(tmp_path).read('train').records] == [2] * 4


@pytest.mark.parametrize(
    'points',
    [
        '0.3 0.4 2 0.7 0.6 2',
        '0.3 0.4 2 0 0 0 0.9 0.9 1',
        '0.3 0.4 1',
        '0.3 0.4 1 0.7 0.6 1',
        '0.3 0.4 0.91 0.7 0.6 0.35 0.5 0.5 0.02',
        '0.3 0.4 0.7 0.6 0 0 0.5 0.5',
    ],
    ids=['flags', 'hidden', 'one', 'flags of 1', 'confidences', 'no flags'],
)
def test_keypoints_are_told_by_their_rows_where_no_file_declares_them(points, root):
    for file in root.glob('*/labels/*.txt'):
        file.write_text(f'1 0.5 0.5 0.5 0.25 {points}\n')
    assert open_data(root).read('val').records[0].boxes.tolist() == [[24, 24, 72, 40]]


@pytest.mark.parametrize(
    ('points', 'expected'),
    [
        ('0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5', [24, 16, 72, 48]),
        ('0.25 0.25 0.5 0.25 0.75 0.5 1 0.75 0.25 1', [24, 16, 96, 64]),
        ('0.5 0.5 0.5625 0.5 0.5625 0.53 0.5625 0.5625 0.5 0.5625', [48, 32, 54, 36]),
    ],
    ids=['oriented box', 'at the borders', 'small'],
)
def test_polygons_of_one_length_are_not_taken_for_keypoints(points, expected, root):
    for file in root.glob('*/labels/*.txt'):
        file.write_text(f'1 {points}\n')
    assert open_data(root).read('val').records[0].boxes.tolist() == [expected]


@pytest.mark.parametrize(
    ('ids', 'lines', 'expected'),
    [
        (dict(cat=0, dog=1), 'cat\ndog', ['cat', 'dog']),
        (dict(dog=1, cat=0), 'dog\ncat', ['cat', 'dog']),
        (dict(ant=7, dog=1, cat=0), 'ant\ndog\ncat', ['cat', 'dog']),
        (dict(dog=1, cat=0), 'Hund\nKatze', ['Katze', 'Hund']),
        (dict(dog=1, cat=0), None, ['cat', 'dog']),
    ],
    ids=['plain', 'ids', 'gaps', 'reworded', 'no list'],
)
def test_label_studios_classes_have_the_ids_of_its_notes(ids, lines, expected, tmp_path):
    (layouts.yolo(tmp_path, splits=['a'], folder='{kind}') / 'data.yaml').unlink()
    categories = [dict(id=id, name=name) for name, id in ids.items()]
    notes = dict(categories=categories, info=dict(contributor='Label Studio'))
    layouts.write_file(tmp_path / 'notes.json', notes)
    if lines:
        layouts.write_file(tmp_path / 'classes.txt', lines)
    source = open_data(tmp_path)
    split = source.read('all')
    assert (source.format, source.notes, len(split.records)) == ('yolo', [], layouts.COUNT)
    assert [split.classes[label] for label in split.records[0].labels] == expected


def test_cvats_lists_give_its_subsets(tmp_path):
    subsets = ('Train', 'Validation')
    layouts.yolo(tmp_path, splits=subsets, folder='{kind}/{split}')
    for name in subsets:
        paths = [f'data/images/{name}/{stem}.jpg' for stem in layouts.stems(name)]
        layouts.write_file(tmp_path / f'{name}.txt', '\n'.join(paths))
    text = 'Train: Train.txt\nValidation: Validation.txt\nnames:\n  0: cat\n  1: dog\npath: .'
    layouts.write_file(tmp_path / 'data.yaml', text)
    source = open_data(tmp_path)
    for split in (source.read_training(), source.read_held_out()):
        assert ([len(record.boxes) for record in split.records], split.problems) == ([2] * 3, [])


def test_labels_in_pixels_beside_their_images_are_named_as_such(tmp_path):
    layouts.write_image(tmp_path / 'a.jpg')
    layouts.write_file(tmp_path / 'a.txt', '0 48 32 20 20')
    with pytest.raises(UserError, match='pixels'):
        open_data(tmp_path).read('all')
