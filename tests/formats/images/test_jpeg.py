import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import layouts
from support.runs import omdet, train

from mmdet_omdet.formats import load_image, open_data
from mmdet_omdet.formats.images import jpeg

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 96, 3), np.uint8))


@pytest.fixture(autouse=True)
def _nothing_named_yet(monkeypatch):
    monkeypatch.setattr(jpeg, '_named', set())
    monkeypatch.setattr(jpeg, '_noted', [])


@pytest.fixture
def large_splits(monkeypatch):
    monkeypatch.setattr(jpeg.find_damage, '__defaults__', (100,))


def write_damaged(path, sector=b'', trailer=b'', **options):
    data = layouts.write_image(path, NOISE, **options).read_bytes()
    path.write_bytes(data[:1500] + sector + data[2012:] + trailer)
    return path


@given(
    size=st.tuples(st.integers(1, 64), st.integers(1, 64)),
    mode=st.sampled_from(['RGB', 'L']),
    subsampling=st.integers(0, 2),
    progressive=st.booleans(),
)
def test_the_pixels_are_exactly_opencvs(tmp_path_factory, size, mode, subsampling, progressive):
    path = tmp_path_factory.getbasetemp() / 'sound.jpg'
    NOISE.resize(size).convert(mode).save(path, subsampling=subsampling, progressive=progressive)
    assert np.array_equal(load_image(path), cv2.imread(str(path)))


@pytest.mark.parametrize('sector', [b'', bytes(512), b'\xff\xc0' * 256])
def test_damage_is_named_once_and_the_image_loads(sector, tmp_path, capfd):
    path = write_damaged(tmp_path / 'a.jpg', sector)
    first, second = load_image(path), load_image(path)
    (line,) = capfd.readouterr().err.splitlines()
    assert 'damaged pixel data' in line and str(path) in line
    assert np.array_equal(first, second) and np.array_equal(first, cv2.imread(str(path)))


@pytest.mark.parametrize('options', [dict(trailer=b'a motion photo'), dict(progressive=True)])
def test_damage_is_also_found_in_less_ordinary_files(options, tmp_path):
    (problem,) = jpeg.find_damage([str(write_damaged(tmp_path / 'a.jpg', **options))])
    assert 'a.jpg' in problem


def test_a_cameras_padding_is_no_damage(tmp_path, capfd):
    path = layouts.write_image(tmp_path / 'webcam.jpg', NOISE)
    expected = load_image(path)
    path.write_bytes(path.read_bytes()[:-2] + bytes(300) + b'\xff\xd9')
    assert np.array_equal(load_image(path), expected)
    assert (jpeg.find_damage([str(path)]), capfd.readouterr().err) == ([], '')


def test_a_small_split_names_its_damage_before_the_job(tmp_path, capfd):
    path = write_damaged(layouts.yolo(tmp_path) / 'train/images/train_001.jpg')
    split = open_data(tmp_path).read_training()
    assert len(split.records) == 3 and str(path) in split.problems[0]
    load_image(path)
    assert capfd.readouterr().err == ''


def test_a_large_split_names_it_on_loading_or_on_request(tmp_path, capsys, large_splits):
    data = layouts.yolo(tmp_path / 'data')
    path = str(write_damaged(data / 'train/images/train_001.jpg'))
    assert open_data(data).read_training().problems == []
    train(tmp_path / 'run', data, steps=4)
    assert capsys.readouterr().err.count(path) == 1
    assert omdet('inspect', data, '--json', '--decode') == 0
    assert path in capsys.readouterr().err


def test_much_damage_does_not_flood_the_terminal(tmp_path, capsys):
    for number in range(30):
        load_image(write_damaged(tmp_path / f'{number}.jpg'))
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 21 and '--decode' in lines[-1]
