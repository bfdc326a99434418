"""The public data sets, with all that lies in their folders."""

from functools import partial

import numpy as np
import pytest
from support import downloads, layouts
from support.downloads import VOC_CLASSES
from support.layouts import BOXES, CLASSES, PHRASES

from mmdet_omdet.formats import open_data

# The writer and the format; the training and the test split with their sizes; the boxes' names.
DOWNLOADS = {
    'voc2007': (partial(downloads.voc_year, year=2007), 'voc', 'trainval 6 test 3', VOC_CLASSES),
    'voc2012': (partial(downloads.voc_year, year=2012), 'voc', 'train 3 val 3', VOC_CLASSES),
    'voc': (downloads.voc, 'voc', 'trainval 12 test 3', VOC_CLASSES),
    'cityscapes': (downloads.cityscapes, 'cityscapes', 'train 3 val 3', ('person', 'car')),
    'soda': (downloads.soda, 'coco', 'train 3 val 3', ('Car', 'Tram')),
    'crowdhuman': (downloads.crowdhuman, 'crowdhuman', 'train 3 val 3', ('person',) * 2),
    'visdrone': (downloads.visdrone, 'visdrone', 'train 3 test-dev 3', ('pedestrian', 'car')),
    'deeplesion': (downloads.deeplesion, 'deeplesion', 'val 3 test 3', ('bone', 'liver')),
    'coco': (downloads.coco, 'coco', 'train2017 3 val2017 3', CLASSES),
    'lvis': (downloads.lvis, 'lvis', 'train 3 val 3', CLASSES),
    'objects365': (downloads.objects365, 'coco', 'train 3 val 3', CLASSES),
    'odinw': (downloads.odinw, 'coco', 'train 3 test 3', CLASSES),
    'odinw flat': (downloads.odinw_flat, 'coco', 'train 3 test 3', CLASSES),
    'wider face': (downloads.wider_face, 'wider_face', 'train 3 val 3', ('face',) * 2),
    'phrasecut': (downloads.phrasecut, 'phrasecut', 'train 3 val 3', CLASSES),
    'flickr30k': (downloads.flickr30k, 'mdetr', 'train 6 test 6', PHRASES),
}


@pytest.mark.parametrize('name', DOWNLOADS)
def test_a_download_gives_its_own_splits_and_boxes(name, tmp_path):
    write, format, sizes, names = DOWNLOADS[name]
    source = open_data(write(tmp_path / 'data'))
    splits = source.read_training(), source.read_held_out('test')
    assert source.format == format
    assert ' '.join(f'{split.name} {len(split.records)}' for split in splits) == sizes
    for split in splits:
        assert not [problem for problem in split.problems if 'left out' in problem]
        for record in split.records:
            assert np.array_equal(record.boxes[~record.ignored], BOXES)
            assert tuple(split.classes[label] for label in record.labels[~record.ignored]) == names


def test_gqa_is_read_from_its_own_file_and_not_from_the_converted_one(tmp_path):
    source = open_data(downloads.gqa(tmp_path))
    assert (source.format, len(source.read('train').records)) == ('mdetr', 2 * layouts.COUNT)


def test_vocs_lists_of_classes_and_other_tasks_are_no_splits_and_no_problem(tmp_path):
    source = open_data(downloads.voc(tmp_path))
    assert source.splits == ('train', 'val', 'trainval', 'test')
    assert source.read('train').classes == VOC_CLASSES
    assert source.read('train').problems == []
    (problem,) = source.read('test').problems
    assert 'VOC2012' in problem and 'not used' in problem


def test_a_plain_list_named_train_val_is_a_split(tmp_path):
    lists = layouts.voc(tmp_path) / 'ImageSets' / 'Main'
    (lists / 'trainval.txt').rename(lists / 'train_val.txt')
    assert len(open_data(tmp_path).read('train_val').records) == 2 * layouts.COUNT


def test_a_conversion_beside_one_voc_year_is_no_second_data_set(tmp_path):
    kit = downloads.voc_year(tmp_path, 2007) / 'VOCdevkit'
    content = layouts.coco_json(['VOC2007/JPEGImages/VOC2007_test_000.jpg'])
    layouts.write_file(kit / 'annotations' / 'voc07_test.json', content)
    source = open_data(kit)
    assert source.format == 'voc' and 'voc07_test.json' in source.notes[-1]
