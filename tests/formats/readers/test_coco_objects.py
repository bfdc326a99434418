"""What labelling tools write into COCO's annotations."""

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from support import layouts

from mmdet_omdet.formats import open_data

CORNERS = [[20, 10, 60, 40], [120, 50, 180, 90], [150, 20, 190, 60]]
# These fit their image in either reading.
SMALL = [[10, 5, 40, 30], [20, 10, 70, 40]]
CVAT = dict(occluded=False)


@pytest.fixture
def read(tmp_path):
    layouts.write_image(tmp_path / 'images' / 'a.png', Image.new('L', (200, 100)))

    def read(*objects, name='result.json', categories=()):
        content = dict(
            images=[dict(id=1, file_name='a.png', width=200, height=100)],
            annotations=[{'image_id': 1, 'category_id': 1, **item} for item in objects],
            categories=[dict(id=1, name='part'), *categories],
        )
        layouts.write_file(tmp_path / 'annotations' / name, content)
        return open_data(tmp_path).read('all')

    return read


def boxes_of(split):
    return split.records[0].boxes.round(2).tolist()


def area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def polygon(box):
    x1, y1, x2, y2 = box
    return [[x1, y1, x2, y1, (x1 + x2) / 2, y2]]


def mask(box, compressed=False):
    pixels = np.zeros((100, 200), np.uint8, order='F')
    pixels[box[1] : box[3], box[0] : box[2]] = 1
    if compressed:
        return dict(size=[100, 200], counts=coco_mask.encode(pixels)['counts'].decode())
    ends = np.flatnonzero(np.diff(pixels.ravel('F'), prepend=0, append=2))
    return dict(size=[100, 200], counts=np.diff(ends, prepend=0).tolist())


@pytest.mark.parametrize(
    'signs',
    [
        lambda box: dict(bbox_mode=0, area=area(box)),
        lambda box: dict(bbox_mode=0),
        lambda box: dict(bbox_mode='BoxMode.XYXY_ABS', area=box[2] * box[3]),
        lambda box: dict(area=area(box)),
        lambda box: dict(area=area(np.add(box, [0, 0, 1, 1])).item()),
        lambda box: dict(segmentation=polygon(box), area=area(box) / 2),
    ],
    ids=['both', 'mode', 'named mode', 'area', 'area with end pixels', 'outline'],
)
@pytest.mark.parametrize('boxes', [CORNERS, SMALL], ids=['large', 'small'])
def test_any_one_sign_shows_that_a_bbox_is_two_corners(signs, boxes, read):
    split = read(*(dict(bbox=box, **signs(box)) for box in boxes))
    assert (boxes_of(split), split.problems) == (boxes, [])


@pytest.mark.parametrize(
    'signs',
    [
        lambda box: {},
        lambda box: dict(bbox_mode=1),
        lambda box: dict(area=box[2] * box[3]),
        lambda box: dict(segmentation=polygon([*box[:2], box[0] + box[2], box[1] + box[3]])),
    ],
    ids=['none', 'mode', 'area', 'outline'],
)
def test_sizes_that_could_be_corners_stay_sizes(signs, read):
    split = read(*(dict(bbox=box, **signs(box)) for box in SMALL))
    assert (boxes_of(split), split.problems) == ([[10, 5, 50, 35], [20, 10, 90, 50]], [])


def test_a_mode_left_over_from_before_a_conversion_is_not_believed(read):
    split = read(*(dict(bbox=layouts.xywh(box), area=area(box), bbox_mode=0) for box in CORNERS))
    assert boxes_of(split) == CORNERS


def test_where_only_the_borders_tell_the_reading_is_named(read):
    split = read(*(dict(bbox=box) for box in CORNERS))
    assert boxes_of(split) == CORNERS and '"xywh"' in split.problems[0]
    split = read(*(dict(bbox=box, area=box[2] * box[3]) for box in CORNERS))
    assert boxes_of(split)[0] == [20, 10, 80, 50] and '"xyxy"' in split.problems[0]


def test_a_box_may_be_drawn_from_any_corner(read):
    boxes = [[120, 90, 40, -60], [160, 30, -40, 60], [160, 90, -40, -60]]
    split = read(*(dict(bbox=box, area=box[2] * box[3]) for box in boxes))
    assert boxes_of(split) == [[120, 30, 160, 90]] * 3
    assert (split.records[0].areas.tolist(), split.problems) == ([2400] * 3, [])


@pytest.mark.parametrize(
    ('fields', 'expected'),
    [
        (dict(attributes=dict(CVAT, rotation=90.0), segmentation=[]), [90, 10, 110, 90]),
        (dict(attributes=dict(CVAT, rotation=330)), [60.36, 21.34, 139.64, 78.66]),
        (dict(attributes=dict(CVAT, rotation=0.0)), [60, 40, 140, 60]),
        (dict(attributes=dict(rotation='left')), [60, 40, 140, 60]),
        (dict(attributes=['rotation']), [60, 40, 140, 60]),
        (dict(bbox=[100, 50, 80, 20, -90], bbox_mode=4), [90, 10, 110, 90]),
        (
            dict(attributes=dict(CVAT, rotation=90), segmentation=mask([60, 40, 140, 60])),
            [60, 40, 140, 60],
        ),
    ],
    ids=['cvat', 'oblique', 'upright', 'a word', 'a list', 'detectron2', 'ellipse'],
)
def test_a_turned_rectangle_gives_the_box_around_it(fields, expected, read):
    (box,) = boxes_of(read({'bbox': [60, 40, 80, 20], 'area': 1600, **fields}))
    assert box == pytest.approx(expected, abs=0.01)


def test_a_flagged_mask_is_an_object_if_cvat_wrote_it_or_all_are_flagged(read):
    plain = dict(bbox=layouts.xywh(CORNERS[1]), iscrowd=0)
    flagged = dict(plain, iscrowd=1, segmentation=mask(CORNERS[1]))

    def ignored(*objects):
        return read(*objects).records[0].ignored.tolist()

    assert ignored(plain, dict(flagged, attributes=CVAT)) == [False, False]
    assert ignored(flagged, flagged) == [False, False]
    assert ignored(plain, flagged) == [False, True]
    assert ignored(plain, dict(plain, iscrowd=1, attributes=CVAT)) == [False, True]


@pytest.mark.parametrize(
    'shape',
    [
        dict(segmentation=polygon(CORNERS[0])),
        dict(segmentation=polygon(CORNERS[0])[0], bbox=[]),
        dict(segmentation=[[[20, 10], [60, 10], [30, 40]]], bbox=[0, 0, 0, 0]),
        dict(segmentation=[[20, 10, 25, 10, 25, 15], [50, 30, 60, 30, 60, 40]], bbox=None),
        dict(segmentation=mask(CORNERS[0])),
        dict(segmentation=mask(CORNERS[0], compressed=True)),
        dict(segmentation=[], keypoints=[20, 40, 2, 0, 0, 0, 60, 10, 1]),
    ],
    ids=['polygon', 'flat', 'points', 'two parts', 'mask', 'compressed mask', 'keypoints'],
)
def test_a_shape_without_a_bbox_gives_the_box_around_it(shape, read):
    assert boxes_of(read(shape)) == CORNERS[:1]


def test_a_damaged_shape_without_a_bbox_is_counted(read):
    shapes = [[[1, 2, 3]], 'none', dict(size=[0, 0], counts=[5]), dict(size=[9, 9], counts='oo')]
    split = read(dict(bbox=[1, 1, 5, 5]), *(dict(segmentation=shape) for shape in shapes))
    assert split.dropped == len(shapes)


def test_cvats_export_of_keypoints_is_a_data_set(read):
    person = dict(bbox=layouts.xywh(CORNERS[1]), keypoints=[130, 60, 2], attributes=CVAT)
    assert boxes_of(read(person, name='person_keypoints_default.json')) == CORNERS[1:2]


def test_label_studios_keypoints_are_no_object_beside_its_boxes(read):
    bag = dict(id=2, name='default', supercategory='default', keypoints=['nose', 'tail'])
    points = dict(category_id=2, bbox=[125, 55, 40, 20], keypoints=[125, 55, 2, 165, 75, 2])
    split = read(dict(bbox=layouts.xywh(CORNERS[1])), points, categories=[bag])
    assert (split.classes, boxes_of(split)) == (('part',), CORNERS[1:2])


def test_labelmes_drawings_are_not_taken_for_its_images(tmp_path):
    for folder in ('JPEGImages', 'Visualization'):
        layouts.write_image(tmp_path / folder / 'a.jpg')
    content = layouts.coco_json(['JPEGImages/a.jpg'])
    content['categories'].insert(0, dict(id=0, name='_background_', supercategory=None))
    layouts.write_file(tmp_path / 'annotations.json', content)
    split = open_data(tmp_path).read('all')
    assert split.classes == layouts.CLASSES and 'JPEGImages' in split.records[0].image
