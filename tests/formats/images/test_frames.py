"""Boxes stay on their objects when an image is not as its annotations say."""

import numpy as np
import pytest
from PIL import Image
from support import layouts
from support.layouts import BOXES, COLOURS, HEIGHT, WIDTH

from mmdet_omdet.formats import load_image, open_data


def read(folder, image, size=(WIDTH, HEIGHT), boxes=BOXES, orientation=1):
    tags = Image.Exif()
    tags[0x0112] = orientation
    layouts.write_image(folder / 'a.png', image, exif=tags)
    layouts.write_file(folder / 'a.xml', layouts.voc_xml('a.png', size=size, boxes=boxes))
    return open_data(folder).read_leniently('all')


def assert_on_objects(split):
    (record,) = split.records
    pixels = load_image(record)[..., ::-1]
    assert pixels.shape[:2] == (record.height, record.width)
    for box, area, colour in zip(record.boxes, record.areas, COLOURS, strict=True):
        y, x = np.nonzero((pixels == colour).all(2))
        assert box == pytest.approx([x.min(), y.min(), x.max() + 1, y.max() + 1], abs=0.51)
        assert area == pytest.approx(len(x), rel=0.1)


@pytest.mark.parametrize('size', [(48, 32), (288, 192), (48, 48)])
def test_boxes_are_scaled_with_a_resized_image(size, tmp_path):
    split = read(tmp_path, layouts.picture().resize(size, Image.NEAREST))
    assert_on_objects(split)
    assert 'resized' in split.problems[0] and 'a.png' in split.problems[0]


@pytest.mark.parametrize('size', [(0, 0), ('', ''), (30, 20), (50, 50), (HEIGHT, WIDTH)])
def test_boxes_are_kept_when_only_the_declared_size_is_wrong(size, tmp_path):
    assert_on_objects(read(tmp_path, layouts.picture(), size))


@pytest.mark.parametrize('orientation', [5, 6, 7, 8])
def test_boxes_drawn_before_the_exif_rotation_are_turned(orientation, tmp_path):
    assert_on_objects(read(tmp_path, layouts.picture(), orientation=orientation))


@pytest.mark.parametrize(
    ('orientation', 'undo'), [(3, Image.ROTATE_180), (6, Image.ROTATE_90), (8, Image.ROTATE_270)]
)
def test_boxes_drawn_on_the_upright_image_are_kept(orientation, undo, tmp_path):
    split = read(tmp_path, layouts.picture().transpose(undo), orientation=orientation)
    assert_on_objects(split)
    assert split.problems == []


@pytest.mark.parametrize(
    'image', [layouts.picture().resize((200, 200)), layouts.picture().transpose(Image.ROTATE_90)]
)
def test_an_image_whose_boxes_cannot_be_placed_is_left_out_and_named(image, tmp_path):
    split = read(tmp_path, image)
    assert split.records == []
    assert 'left out' in split.problems[0] and 'a.png' in split.problems[0]


def test_an_image_of_one_pixel_is_usable(tmp_path):
    (record,) = read(tmp_path, Image.new('RGB', (1, 1)), (1, 1), [(0, 0, 1, 1)]).records
    assert record.boxes.tolist() == [[0, 0, 1, 1]]
    assert load_image(record).shape == (1, 1, 3)


def test_a_very_large_image_keeps_its_boxes_on_their_objects(tmp_path):
    root = layouts.yolo(tmp_path, count=1)
    large = layouts.picture().resize((9600, 6400), 0)
    layouts.write_image(root / 'train/images/train_000.jpg', large)
    (record,) = open_data(root).read('train').records
    pixels = load_image(record)
    for (x1, y1, x2, y2), colour in zip(record.boxes.astype(int), layouts.COLOURS, strict=True):
        inside = pixels[[y1 + 20, y2 - 20], [x1 + 20, x2 - 20], ::-1]
        assert np.abs(inside.astype(int) - colour).max() < 9
