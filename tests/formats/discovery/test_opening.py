"""Every layout, opened as it is downloaded."""

import shutil
from functools import partial

import numpy as np
import pytest
from support import layouts
from support.layouts import BOXES, CLASSES, PHRASES

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import load_image, open_data

TWO = ('train', 'val')
THREE = ('train', 'val', 'test')
ROBOFLOW = ('train', 'valid', 'test')
FEW_SHOT = ('fewshot_train_shot1_seed3',)
EXPORTS = tuple(f'{split}/_annotations.coco.json' for split in ROBOFLOW)

# The writer; then the format, the splits, and the names of the two boxes that it should give.
LAYOUTS = {
    'coco': (layouts.coco, 'coco', ('train2017', 'val2017'), CLASSES),
    'lvis': (layouts.lvis, 'lvis', (*TWO, 'minival'), CLASSES),
    'objects365 v1': (partial(layouts.objects365, version=1), 'coco', TWO, CLASSES),
    'objects365 v2': (layouts.objects365, 'coco', TWO, CLASSES),
    'roboflow': (layouts.roboflow, 'coco', ROBOFLOW, CLASSES),
    'odinw': (layouts.odinw, 'coco', ROBOFLOW + FEW_SHOT + EXPORTS, CLASSES),
    'odinw flat': (partial(layouts.odinw, flat=True), 'coco', THREE + FEW_SHOT, CLASSES),
    'soda': (layouts.soda, 'coco', TWO, ('Car', 'Tram')),
    'voc': (layouts.voc, 'voc', (*THREE, 'trainval'), CLASSES),
    'vocdevkit': (layouts.vocdevkit, 'voc', (*THREE, 'trainval'), CLASSES),
    'yolo': (layouts.yolo, 'yolo', TWO, CLASSES),
    'yolo by kind': (partial(layouts.yolo, folder='{kind}/{split}'), 'yolo', TWO, CLASSES),
    'yolo beside': (partial(layouts.yolo, folder='{split}'), 'yolo', TWO, CLASSES),
    'dota': (layouts.dota, 'dota', ('train', 'valid'), ('big cat', 'dog')),
    'visdrone': (layouts.visdrone, 'visdrone', TWO, ('pedestrian', 'car')),
    'crowdhuman': (layouts.crowdhuman, 'crowdhuman', TWO, ('person', 'person')),
    'cityscapes': (layouts.cityscapes, 'cityscapes', TWO, ('person', 'car')),
    'deeplesion': (layouts.deeplesion, 'deeplesion', THREE, ('bone', 'liver')),
    'wider face': (layouts.wider_face, 'wider_face', TWO, ('face', 'face')),
    'wider pedestrian': (layouts.wider_pedestrian, 'wider_pedestrian', TWO, ('pedestrian',) * 2),
    'phrasecut': (layouts.phrasecut, 'phrasecut', TWO, CLASSES),
    'flickr30k': (layouts.flickr30k, 'mdetr', THREE, PHRASES),
    'gqa': (layouts.gqa, 'mdetr', ('train',), PHRASES),
    'odvg grounding': (layouts.odvg, 'odvg', ('train',), PHRASES),
    'odvg detection': (partial(layouts.odvg, grounding=False), 'odvg', ('train',), CLASSES),
}


def assert_as_drawn(split, names):
    assert split.records
    for record in split.records:
        used = ~record.ignored
        assert np.array_equal(record.boxes[used], np.float32(BOXES))
        assert tuple(split.classes[label] for label in record.labels[used]) == names
        assert load_image(record).shape == (record.height, record.width, 3)


@pytest.mark.parametrize('name', LAYOUTS)
def test_a_layout_gives_its_format_splits_and_boxes(name, tmp_path):
    write, format, splits, names = LAYOUTS[name]
    root = write(tmp_path / 'my data 数据')
    before = sorted(root.rglob('*'))
    source = open_data(root)
    assert (source.name, source.format, set(source.splits)) == (root.name, format, set(splits))
    assert [source.read(split).problems for split in splits] == [[]] * len(splits)
    training, held_out = source.read_training(), source.read_held_out()
    assert_as_drawn(training, names)
    assert_as_drawn(held_out, names)
    assert training.classes == held_out.classes
    assert not {r.image for r in training.records} & {r.image for r in held_out.records}
    assert sorted(root.rglob('*')) == before


@pytest.mark.parametrize('name', LAYOUTS)
def test_a_layout_reads_the_same_as_windows_saves_it(name, tmp_path):
    write, *_, names = LAYOUTS[name]
    root = write(tmp_path / 'data')
    for path in list(root.rglob('*.*')):
        if path.suffix == '.jpg':
            path.rename(path.with_suffix('.JPG'))
        elif path.suffix != '.png':
            text = path.read_text(encoding='utf-8').replace('\n', ' \r\n\r\n')
            path.write_bytes(text.encode('utf-8-sig'))
    source = open_data(root)
    assert_as_drawn(source.read_training(), names)
    assert_as_drawn(source.read_held_out(), names)


@pytest.mark.parametrize(
    ('name', 'file', 'count'),
    [
        ('coco', 'annotations/instances_val2017.json', 3),
        ('lvis', 'annotations/lvis_v1_val.json', 3),
        ('objects365 v2', 'annotations/zhiyuan_objv2_train.json', 3),
        ('odinw', 'valid/annotations_without_background.json', 3),
        ('odinw', 'train/fewshot_train_shot1_seed3.json', 1),
        ('voc', 'ImageSets/Main/trainval.txt', 6),
        ('voc', 'Annotations/data_val_000.xml', 1),
        ('yolo', 'val/labels/val_000.txt', 1),
        ('yolo', 'val', 3),
        ('yolo by kind', 'labels/val', 3),
        ('dota', 'valid/labelTxt', 3),
        ('visdrone', 'VisDrone2019-DET-val', 3),
        ('crowdhuman', 'annotation_val.odgt', 3),
        ('cityscapes', 'gtFine/val', 3),
        ('wider face', 'wider_face_split/wider_face_val_bbx_gt.txt', 3),
        ('wider pedestrian', 'Annotations/train_bbox.txt', 3),
        ('phrasecut', 'refer_val.json', 3),
        ('flickr30k', 'final_flickr_separateGT_test.json', 6),
        ('odvg detection', 'odvg_train.jsonl', 3),
    ],
)
def test_a_part_given_alone_is_one_split_that_finds_its_images(name, file, count, tmp_path):
    write, format, _, names = LAYOUTS[name]
    source = open_data(write(tmp_path / 'data') / file)
    (split,) = source.splits
    assert (source.format, len(source.read(split).records)) == (format, count)
    assert_as_drawn(source.read(split), names)


@pytest.mark.parametrize('name', ['coco', 'voc', 'yolo', 'visdrone', 'crowdhuman', 'deeplesion'])
def test_images_kept_elsewhere_are_asked_for_and_then_used(name, tmp_path):
    write, *_, names = LAYOUTS[name]
    root, elsewhere = write(tmp_path / 'labels only'), tmp_path / 'disk'
    shutil.copytree(root, elsewhere)
    for image in [*root.rglob('*.jpg'), *root.rglob('*.png')]:
        image.unlink()
    with pytest.raises(UserError, match=r'Missing images.*--images'):
        open_data(root).read_training()
    source = open_data(root, images=elsewhere)
    assert_as_drawn(source.read_training(), names)
    assert len(source.read_held_out().records) == layouts.COUNT


def test_linked_folders_are_followed_and_a_loop_ends(tmp_path):
    root = layouts.yolo(tmp_path / 'data')
    (root / 'train' / 'images').rename(tmp_path / 'photos')
    (root / 'train' / 'images').symlink_to(tmp_path / 'photos')
    (root / 'train' / 'loop').symlink_to(root)
    assert len(open_data(root).read('train').records) == layouts.COUNT


def test_what_macos_leaves_in_an_archive_is_passed_over(tmp_path):
    root = layouts.voc(tmp_path / 'data')
    layouts.write_file(root / 'Annotations' / '._a.xml', 'junk')
    layouts.write_file(root / '__MACOSX' / 'Annotations' / 'a.xml', '<annotation> junk')
    assert open_data(root).read('train').problems == []


def test_of_two_formats_for_the_same_images_one_is_read_and_the_other_named(tmp_path):
    root = layouts.voc(tmp_path / 'data')
    layouts.write_file(root / 'export' / 'all.json', layouts.coco_json(['data_val_000.jpg']))
    source = open_data(root)
    assert source.format == 'voc'
    assert 'export/all.json' in source.read_training().problems[0]


@pytest.mark.parametrize(
    ('first', 'second'),
    [
        (layouts.voc, layouts.yolo),
        (layouts.roboflow, layouts.roboflow),
        (layouts.yolo, partial(layouts.yolo, classes=('ant', 'bee'))),
    ],
)
def test_a_folder_of_several_data_sets_is_not_taken_for_one(first, second, tmp_path):
    first(tmp_path / 'a')
    second(tmp_path / 'b')
    with pytest.raises(UserError, match='Give the folder'):
        open_data(tmp_path).read_training()


def test_a_path_without_annotations_says_what_was_looked_for(tmp_path):
    layouts.write_image(tmp_path / 'a.jpg')
    with pytest.raises(UserError, match=r'Found no annotations.*COCO'):
        open_data(tmp_path)
    with pytest.raises(UserError, match='does not exist'):
        open_data(tmp_path / 'typo')


def test_the_four_copies_of_voc100_agree_within_a_pixel(shared_data):
    def boxes(copy):
        source = open_data(shared_data / 'voc100' / 'gts' / copy)
        split = source.read(source.splits[0])
        return split.classes, {record.image: record for record in split.records}

    classes, reference = boxes('pascalvoc_format')
    assert sum(len(record.boxes) for record in reference.values()) == 273
    for copy in ('coco_format_v1', 'coco_format_v2', 'yolo_format'):
        own_classes, records = boxes(copy)
        assert records.keys() == reference.keys()
        for image, record in records.items():
            distances = np.abs(record.boxes[:, None] - reference[image].boxes).max(2)
            nearest = distances.argmin(1)
            assert sorted(nearest) == list(range(len(reference[image].boxes)))
            assert distances.min(1).max() <= 1
            names = [classes[label] for label in reference[image].labels[nearest]]
            assert [own_classes[label] for label in record.labels] == names
