import shutil
from dataclasses import asdict

import pytest
from support import layouts

from mmdet_omdet.datasets.data_use import DataUse
from mmdet_omdet.datasets.history import prints_of
from mmdet_omdet.datasets.old_history import rebuilt_history
from mmdet_omdet.datasets.selection import read_source
from mmdet_omdet.datasets.sides import choosing_for
from mmdet_omdet.formats import open_data
from mmdet_omdet.formats.discovery.division import held_out_by_name

COUNT = 12


@pytest.fixture
def data(tmp_path):
    for split in ('train', 'valid', 'test'):
        names = [f'{stem}.jpg' for stem in layouts.stems(split, COUNT)]
        for name in names:
            layouts.write_image(tmp_path / 'pets' / split / name)
        file = tmp_path / 'pets' / split / '_annotations.coco.json'
        layouts.write_file(file, layouts.coco_json(names))
    return tmp_path / 'pets'


def scored(trained_on, path, classes=layouts.CLASSES):
    """The images that a model of format 1 is tested on, and how many it was trained on."""
    use = DataUse(str(path), split='auto-test')
    history = rebuilt_history([asdict(DataUse(str(trained_on), 'pets'))], classes, [use])
    with choosing_for(history, testing=True):
        records = read_source(use).records
    return {record.image for record in records}, history.count_trained(prints_of(records))


@pytest.mark.parametrize('place', ['pets/train', 'moved/train', 'renamed'])
def test_a_divided_set_is_tested_on_what_was_held_out_then(place, data, tmp_path, capsys):
    moved = tmp_path / place
    moved.parent.mkdir(exist_ok=True)
    (data / 'train').rename(moved)
    assert scored(data / 'train', moved) == (held_out_by_name(open_data(moved).undivided()), 0)
    assert ('is taken to be that data' in capsys.readouterr().err) == (place != 'pets/train')


@pytest.mark.parametrize('place', ['pets', 'moved'])
@pytest.mark.parametrize(('split', 'trained_on'), [('train', COUNT), ('test', 0)])
def test_a_given_split_is_tested_whole(place, split, trained_on, data, tmp_path):
    images, count = scored(data, data.rename(tmp_path / place) / split)
    assert (len(images), count) == (COUNT, trained_on)


def test_other_data_is_not_taken_for_the_lost_set(data, tmp_path, capsys):
    shutil.rmtree(data / 'valid')
    images, count = scored(tmp_path / 'gone', data / 'train', classes=('car', 'bus'))
    assert (len(images), count) == (COUNT, 0)
    assert 'Figures may include its images' in capsys.readouterr().err


def test_a_copy_of_a_training_image_stays_held_out_and_is_counted(data):
    whole = open_data(data / 'train').undivided()
    held = held_out_by_name(whole)
    shutil.copy(min({record.image for record in whole.records} - held), min(held))
    assert scored(data / 'train', data / 'train') == (held, 1)
