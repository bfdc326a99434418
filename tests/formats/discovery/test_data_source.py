import shutil
from pathlib import Path

import pytest
from support import layouts

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import open_data


def names(split):
    return {Path(record.image).name for record in split.records}


def test_a_split_is_found_by_any_usual_name_and_read_once(tmp_path):
    source = open_data(layouts.coco(tmp_path))
    assert source.read('val') is source.read('val2017') is source.read('Validation')
    for wrong in ('test', 'val2014'):
        with pytest.raises(UserError, match='train2017, val2017'):
            source.read(wrong)


def test_the_test_split_is_held_out_only_if_preferred_and_labelled(tmp_path):
    root = layouts.yolo(tmp_path, splits=('train', 'val', 'test'))
    source = open_data(root)
    assert (source.read_held_out().name, source.read_held_out('test').name) == ('val', 'test')
    shutil.rmtree(root / 'test' / 'labels')
    assert open_data(root).read_held_out('test').name == 'val'


def test_without_a_validation_split_a_fifth_is_held_out_and_the_test_split_spared(tmp_path):
    source = open_data(layouts.yolo(tmp_path, splits=('train', 'test'), count=100))
    training, validation = source.read_training(), source.read_held_out()
    assert names(training) | names(validation) == names(source.read('train'))
    assert not names(training) & names(validation)
    assert 12 <= len(validation.records) <= 28
    assert 'no validation split' in training.problems[-1]
    assert 'no validation split' in validation.problems[-1]


def test_an_image_stays_on_its_side_in_another_format_and_a_larger_set(tmp_path):
    small = open_data(layouts.yolo(tmp_path / 'a', splits=('train',), count=30))
    large = open_data(layouts.coco(tmp_path / 'b', splits=('train',), count=60))
    assert names(small.read_held_out()) < names(large.read_held_out())
    assert names(small.read_training()) < names(large.read_training())


def test_the_captions_and_the_augmented_copies_of_an_image_stay_together(tmp_path):
    files = [f'photo{number}_jpg.rf.{copy}.jpg' for number in range(15) for copy in 'abc']
    for file in files:
        layouts.write_image(tmp_path / file)
    source = open_data(layouts.write_file(tmp_path / 'a.json', layouts.mdetr_json(files)))
    sides = source.read_training(), source.read_held_out()
    first, second = ({name.split('.')[0] for name in names(side)} for side in sides)
    assert not first & second
    assert [len(side.records) for side in sides] == [6 * len(first), 6 * len(second)]


def test_two_images_can_be_divided_and_one_cannot(tmp_path):
    source = open_data(layouts.yolo(tmp_path / 'two', splits=('train',), count=2))
    assert len(source.read_training().records) == len(source.read_held_out().records) == 1
    with pytest.raises(UserError, match='only one image'):
        open_data(layouts.yolo(tmp_path / 'one', splits=('train',), count=1)).read_training()


@pytest.mark.parametrize('val', ['train/images', 'linked/images'])
def test_a_validation_split_that_is_the_training_split_holds_nothing_out(val, tmp_path):
    root = layouts.yolo(tmp_path, splits=('train',), count=10)
    (root / 'linked').symlink_to(root / 'train')
    layouts.write_file(root / 'data.yaml', f'names: [a, b]\ntrain: train/images\nval: {val}')
    source = open_data(root)
    assert not names(source.read_training()) & names(source.read_held_out())


def test_trainval_is_trained_on_without_the_images_of_val(tmp_path):
    root = layouts.voc(tmp_path)
    expected = names(open_data(root).read('train'))
    (root / 'ImageSets' / 'Main' / 'train.txt').unlink()
    training = open_data(root).read_training()
    assert names(training) == expected
    assert 'also in val' in training.problems[0]


def test_official_voc_trains_on_both_years_and_tests_on_2007(tmp_path):
    source = open_data(layouts.vocdevkit(tmp_path))
    assert len(source.read_training().records) == 4 * layouts.COUNT
    assert {name[:12] for name in names(source.read_held_out())} == {'VOC2007_test'}


def test_a_split_whose_images_were_not_downloaded_is_passed_over_with_a_word(tmp_path):
    root = layouts.coco(tmp_path)
    shutil.rmtree(root / 'train2017')
    training = open_data(root).read_training()
    assert names(training) < names(open_data(root).read('val'))
    assert 'train2017' in training.problems[0]


def test_missing_and_corrupt_images_are_counted_and_named(tmp_path):
    root = layouts.coco(tmp_path)
    (root / 'val2017' / 'val2017_000.jpg').unlink()
    (root / 'val2017' / 'val2017_001.jpg').write_text('<html>Not found</html>')
    split = open_data(root).read('val')
    assert names(split) == {'val2017_002.jpg'}
    missing, corrupt = split.problems
    assert missing == 'Missing images, left out (1): val2017_000.jpg.'
    assert '(1)' in corrupt and 'val2017_001.jpg (not an image)' in corrupt


def test_a_data_set_without_boxes_says_so(tmp_path):
    root = layouts.yolo(tmp_path)
    for labels in root.glob('*/labels/*.txt'):
        labels.write_text('')
    with pytest.raises(UserError, match='no boxes'):
        open_data(root).read_training()


def test_the_given_splits_are_told_without_dividing(tmp_path):
    source = open_data(layouts.yolo(tmp_path / 'a', splits=('train', 'test'), count=1))
    assert names(source.undivided()) == names(source.read('train'))
    assert source.read_held_out('test') is source.own_test() is source.read('test')
    source = open_data(layouts.yolo(tmp_path / 'b', splits=('train', 'val')))
    assert source.undivided() is source.own_test() is None
