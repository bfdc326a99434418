"""What is particular to each of the smaller formats, and what holds for all readers."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from support import layouts

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import ANY_CLASS, open_data
from mmdet_omdet.formats.readers import cityscapes


def first(root, split='val'):
    return open_data(root).read(split).records[0]


def test_visdrone_ignores_regions_others_and_score_zero(tmp_path):
    root = layouts.visdrone(tmp_path)
    rows = '1,1,9,9,0,0,0,0,\n1,1,9,9,1,11,0,0,\n1,1,9,9,0,4,0,0\n1,1,9,9,1,10,0,0\n1,1,9,0,1,4,0,0'
    layouts.write_file(root / 'VisDrone2019-DET-val' / 'annotations' / 'val_000.txt', rows)
    split = open_data(root).read('val')
    assert split.records[0].labels.tolist() == [ANY_CLASS, ANY_CLASS, 3, 9]
    assert split.records[0].ignored.tolist() == [True, True, True, False]
    assert split.records[0].crowd.tolist() == [True, False, False, False]
    assert split.dropped == 1


def test_crowdhuman_ignores_masks_and_clips_full_boxes(tmp_path):
    record = first(layouts.crowdhuman(tmp_path))
    assert record.crowd.tolist() == [False, False, True]
    assert record.boxes[2].tolist() == [0, 50, 20, 64]


def test_cityscapes_keeps_a_crowd_as_ignored_and_skips_trailers(tmp_path):
    split = open_data(layouts.cityscapes(tmp_path)).read('val')
    record = split.records[0]
    assert [split.classes[label] for label in record.labels] == ['bicycle', 'person', 'car']
    assert record.crowd.tolist() == [True, False, False]


def test_cityscapes_boxes_and_areas_are_those_that_scipy_finds(tmp_path):
    root = layouts.cityscapes(tmp_path)
    shape = layouts.HEIGHT, layouts.WIDTH
    random = np.random.default_rng(0)
    instances = random.integers(1, 40, shape) * (random.random(shape) < 0.03)
    instances[3:5, :], instances[-1, -1] = 1, 2
    mask = Image.fromarray(np.where(instances, 26000 + instances, 7).astype(np.uint16))
    mask.save(root / 'gtFine' / 'val' / 'lindau' / 'lindau_000_gtFine_instanceIds.png')
    spans = filter(None, ndimage.find_objects(instances))
    record = first(root)
    assert record.boxes.tolist() == [[x.start, y.start, x.stop, y.stop] for y, x in spans]
    assert record.areas.tolist() == [*filter(None, np.bincount(instances.ravel())[1:])]


def test_cityscapes_boxes_are_cached_until_a_picture_changes(tmp_path, monkeypatch):
    monkeypatch.setenv('OMDET_CACHE', str(tmp_path / 'cache'))
    monkeypatch.setattr('mmdet_omdet.storage.file_memo.SETTLED_SECONDS', -1)
    root = layouts.cityscapes(tmp_path / 'data')
    expected = first(root).boxes
    with monkeypatch.context() as patch:
        patch.setattr(cityscapes, '_instances', lambda _: pytest.fail('decoded again'))
        assert np.array_equal(first(root).boxes, expected)
    blank = Image.new('I;16', (layouts.WIDTH, layouts.HEIGHT))
    blank.save(root / 'gtFine' / 'val' / 'lindau' / 'lindau_000_gtFine_instanceIds.png')
    assert len(first(root).boxes) == 0


def test_deeplesion_trains_on_the_split_that_has_types(tmp_path):
    source = open_data(layouts.deeplesion(tmp_path))
    assert source.read('train').classes == ('lesion',)
    assert (source.read_training().name, source.read_held_out().name) == ('val', 'test')
    assert len(source.read_training().classes) == 8


def test_deeplesions_table_may_come_from_a_spreadsheet(tmp_path):
    root = layouts.deeplesion(tmp_path)
    lines = [
        'Lesions;;;;',
        'FILE_NAME;Bounding_Boxes;Coarse_lesion_type;DICOM_windows;Train_Val_Test',
        '000020_01_01_037.png;9, 11, 41, 35;1,0;-175, 275;2',
        ';;;;',
    ]
    layouts.write_file(root / 'DL_info.csv', '\n'.join(lines))
    assert np.array_equal(first(root).boxes, layouts.BOXES[:1])


def test_wider_face_passes_over_the_zeros_of_an_image_without_faces(tmp_path):
    root = layouts.wider_face(tmp_path)
    file = root / 'wider_face_split' / 'wider_face_val_bbx_gt.txt'
    rest = file.read_text().splitlines()[5:]
    file.write_text('\n'.join(['0--Parade/val_000.jpg', '0', '0 ' * 10, *rest]))
    split = open_data(root).read('val')
    assert [record.ignored.tolist() for record in split.records[:2]] == [[], [False, False, True]]
    assert split.dropped == 0


def test_wider_pedestrian_has_ignore_regions(tmp_path):
    record = first(layouts.wider_pedestrian(tmp_path))
    assert (record.labels[2], record.crowd.tolist()) == (ANY_CLASS, [False, False, True])


def test_phrasecut_is_federated_and_a_qualified_name_is_not_exhaustive(tmp_path):
    records = open_data(layouts.phrasecut(tmp_path)).read('val').records
    assert (records[0].negatives, records[0].not_exhaustive) == ((), (1,))


def test_an_odvg_region_may_have_several_boxes(tmp_path):
    layouts.write_image(tmp_path / 'a.jpg')
    regions = [
        dict(bbox=layouts.BOXES, phrase='pets', tokens_positive=[[0, 4]]),
        dict(bbox=layouts.BOXES[0], phrase='pets', tokens_positive=[[9, 13]]),
    ]
    line = dict(filename='a.jpg', grounding=dict(caption='pets and pets', regions=regions))
    record = first(layouts.write_file(tmp_path / 'a_vg.json', json.dumps(line) + '\n'), 'all')
    assert (record.labels.tolist(), record.mentions.tolist()) == ([0, 0, 0], [0, 0, 1])


def test_odvg_without_its_label_map_asks_for_it(tmp_path):
    root = layouts.odvg(tmp_path, grounding=False)
    (root / 'label_map.json').unlink()
    with pytest.raises(UserError, match=r'line 1.*label_map\.json'):
        first(root, 'train')


@pytest.mark.parametrize(
    ('layout', 'file', 'old', 'new'),
    [
        ('yolo', 'val/labels/val_000.txt', ' 0.375000\n', ' -0.375000\n'),
        ('visdrone', '*-val/annotations/val_000.txt', '8,10,32,24', '40,34,-32,-24'),
        ('crowdhuman', '*_val.odgt', '8, 10, 32, 24', '40, 10, -32, 24'),
        ('deeplesion', 'DL_info.csv', '9, 11, 41, 35', '41, 35, 9, 11'),
        ('wider_face', '*/*_val_bbx_gt.txt', '8 10 32 24', '8 34 32 -24'),
        ('wider_pedestrian', '*/val_bbox.txt', '8 10 32 24', '40 10 -32 24'),
        ('phrasecut', 'refer_val.json', '8, 10, 32, 24', '40, 34, -32, -24'),
        ('odvg', 'odvg_train.jsonl', '8, 10, 40, 34', '40, 10, 8, 34'),
    ],
)
def test_a_box_drawn_from_another_corner_is_the_same_box(layout, file, old, new, tmp_path):
    (path,) = getattr(layouts, layout)(tmp_path).glob(file)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    record = first(tmp_path, 'train' if layout == 'odvg' else 'val')
    assert np.array_equal(record.boxes[:2], layouts.BOXES)


PIECES = [b'', b'-', b'0', b'9' * 30, b'1e999', b'nan', b'null', b',', b';', b' ', b'\n', b'"']
PIECES += [b'[', b']', b'{', b':', b'<', b'&', b'\\', b'/', b'\0', b'\xff', 'é²'.encode()]


@pytest.fixture(
    scope='module',
    params=[
        ('coco', 'annotations/instances_val2017.json'),
        ('lvis', 'annotations/lvis_v1_val.json'),
        ('flickr30k', 'final_flickr_separateGT_val.json'),
        ('voc', 'Annotations/data_val_000.xml'),
        ('voc', 'ImageSets/Main/val.txt'),
        ('yolo', 'data.yaml'),
        ('yolo', 'val/labels/val_000.txt'),
        ('visdrone', 'VisDrone2019-DET-val/annotations/val_000.txt'),
        ('dota', 'valid/labelTxt/valid_000.txt'),
        ('crowdhuman', 'annotation_val.odgt'),
        ('cityscapes', 'gtFine/val/lindau/lindau_000_gtFine_instanceIds.png'),
        ('deeplesion', 'DL_info.csv'),
        ('wider_face', 'wider_face_split/wider_face_val_bbx_gt.txt'),
        ('wider_pedestrian', 'Annotations/val_bbox.txt'),
        ('phrasecut', 'refer_val.json'),
        ('odvg', 'odvg_train.jsonl'),
    ],
    ids=lambda param: f'{param[0]} {param[1][-4:]}',
)
def sample(request, tmp_path_factory):
    layout, file = request.param
    root = getattr(layouts, layout)(tmp_path_factory.mktemp('damaged') / 'data')
    return root, root / file, (root / file).read_bytes()


@pytest.mark.filterwarnings('error')
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 5000), st.integers(0, 4), st.sampled_from(PIECES)),
        min_size=1,
        max_size=2,
    )
)
def test_a_damaged_file_gives_sound_records_or_a_message(sample, edits):
    root, file, data = sample
    for at, length, piece in edits:
        at %= len(data)
        data = data[:at] + piece + data[at + length :]
    file.write_bytes(data)
    try:
        source = open_data(root)
        splits = [*map(source.read, source.splits), source.read_training()]
    except UserError:
        return
    for split in splits:
        for record in split.records:
            x1, y1, x2, y2 = record.boxes.T
            assert ((x1 >= 0) & (x1 < x2) & (x2 <= record.width)).all()
            assert ((y1 >= 0) & (y1 < y2) & (y2 <= record.height)).all()
            assert (record.areas > 0).all() and (record.labels < len(split.classes)).all()
            assert record.ignored[(record.labels < 0) | record.crowd].all()
            assert (record.boxes.dtype, record.labels.dtype) == (np.float32, np.int64)
