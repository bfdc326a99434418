import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from support import layouts
from support.layouts import HEIGHT, WIDTH

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import list_images, load_image, open_data
from mmdet_omdet.formats.images.checks import check_image, read_headers
from mmdet_omdet.formats.images.headers import Header

RGB = np.asarray(layouts.picture())


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def assert_close(bgr, rgb, tolerance):
    assert bgr.dtype == np.uint8 and bgr.shape == rgb.shape
    assert bgr.flags.c_contiguous and bgr.flags.writeable
    assert np.abs(bgr[..., ::-1].astype(int) - rgb).mean() <= tolerance


MODES = dict(
    jpg='RGB L CMYK', png='RGB L LA RGBA P 1', gif='P', bmp='RGB', webp='RGB', tif='RGBA CMYK'
)


@pytest.mark.parametrize('name', [f'{mode}.{end}' for end in MODES for mode in MODES[end].split()])
def test_each_colour_mode_gives_the_colours_that_pillow_shows(name, tmp_path):
    path = layouts.write_image(tmp_path / name, layouts.picture().convert(name.split('.')[0]))
    assert_close(load_image(path), np.asarray(Image.open(path).convert('RGB')), 0.5)
    assert read_headers([str(path)]) == [Header(WIDTH, HEIGHT)]


@pytest.mark.parametrize('suffix', ['png', 'tif'])
@pytest.mark.parametrize('top', [4095, 65535])
def test_deep_images_keep_their_brightness(suffix, top, tmp_path):
    deep = np.rint(RGB * (top / 255)).astype(np.uint16)
    cv2.imwrite(str(tmp_path / f'colour.{suffix}'), deep[..., ::-1])
    cv2.imwrite(str(tmp_path / f'grey.{suffix}'), deep[..., 0])
    assert_close(load_image(tmp_path / f'colour.{suffix}'), RGB, 0)
    assert_close(load_image(tmp_path / f'grey.{suffix}'), RGB[..., [0, 0, 0]], 0)


def test_a_narrow_band_of_16_bit_values_is_not_flattened(tmp_path):
    thermal = Image.fromarray(np.uint16([[29000, 29040, 29200]]))
    pixels = load_image(layouts.write_image(tmp_path / 'thermal.png', thermal))
    assert pixels[0, :, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'webp', 'tif'])
@pytest.mark.parametrize('orientation', range(1, 9))
def test_exif_orientation_is_applied_as_pillow_does(suffix, orientation, tmp_path):
    path = layouts.write_image(tmp_path / f'a.{suffix}', layouts.picture(), exif=exif(orientation))
    tagged = layouts.picture()
    tagged.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(tagged))
    assert_close(load_image(path), upright, 7)
    ((width, height, turn, _),) = read_headers([str(path)])
    assert ((width, height) if turn >= 5 else (height, width)) == upright.shape[:2]


@given(
    size=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    orientation=st.integers(0, 9),
    profile=st.sampled_from([0, 4000, 4060, 4080, 70_000]),
    progressive=st.booleans(),
)
def test_the_quick_jpeg_check_agrees_with_decoding(
    tmp_path_factory, size, orientation, profile, progressive
):
    path = tmp_path_factory.getbasetemp() / 'quick.jpg'
    options = dict(exif=exif(orientation), icc_profile=bytes(profile), progressive=progressive)
    Image.new('RGB', size).save(path, **options)
    assert read_headers([str(path)]) == [check_image(str(path))]


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'bmp', 'webp'])
@given(share=st.floats(0, 0.95))
def test_a_cut_off_image_is_found_by_the_check_and_refused(tmp_path_factory, suffix, share):
    path = layouts.write_image(tmp_path_factory.getbasetemp() / f'cut.{suffix}')
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    assert isinstance(read_headers([str(path)])[0], str)
    with pytest.raises(UserError, match=path.name):
        load_image(path)


def test_a_jpeg_with_a_trailer_is_whole(tmp_path):
    path = layouts.write_image(tmp_path / 'phone.jpg', layouts.picture())
    path.write_bytes(path.read_bytes() + b'a motion photo follows')
    assert read_headers([str(path)]) == [Header(WIDTH, HEIGHT)]
    assert_close(load_image(path), RGB, 7)


def test_a_png_that_is_damaged_in_the_middle_is_found(tmp_path):
    path = layouts.write_image(tmp_path / 'a.png')
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)
    assert read_headers([str(path)]) == ['wrong checksum']


@pytest.mark.parametrize(
    'options', [{}, {'progressive': True}, {'optimize': True, 'restart_marker_rows': 1}]
)
def test_a_damaged_jpeg_passes_the_check_only_if_it_loads(options, tmp_path):
    path = layouts.write_image(tmp_path / 'a.jpg', layouts.picture(), **options)
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    size = whole.index(b'\xff\xc2' if 'progressive' in options else b'\xff\xc0') + 5
    for at in {*range(2, len(whole), 7)} - {*range(size, size + 4)}:
        path.write_bytes(whole[:at] + rng.bytes(1) + whole[at + 1 :])
        (header,) = read_headers([str(path)])
        assert header == check_image(str(path))
        if isinstance(header, str):
            refused += 1
        else:
            assert load_image(path).shape == (header.height, header.width, 3)
    assert refused > 5


def test_an_image_with_right_checksums_and_no_pixels_is_left_out_and_named(tmp_path):
    root = layouts.yolo(tmp_path)
    data = bytearray(cv2.imencode('.png', RGB)[1])
    start = data.index(b'IDAT')
    end = start + 4 + int.from_bytes(data[start - 4 : start], 'big')
    data[start + 4 : end] = bytes(end - start - 4)
    struct.pack_into('>I', data, end, zlib.crc32(data[start:end]))
    (root / 'train/images/train_001.jpg').write_bytes(data)
    split = open_data(root).read_training()
    assert len(split.records) == 2
    assert 'train_001.jpg (its pixels are damaged)' in ' '.join(split.problems)


def test_an_image_is_decoded_for_the_check_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv('OMDET_CACHE', str(tmp_path / 'cache'))
    monkeypatch.setattr('mmdet_omdet.storage.file_memo.SETTLED_SECONDS', -1)
    path = layouts.write_image(tmp_path / 'a.png')
    read_headers([str(path)])
    with monkeypatch.context() as patch:
        patch.setattr('mmdet_omdet.formats.images.checks.decode', None)
        assert read_headers([str(path)]) == [Header(WIDTH, HEIGHT)]
    path.write_bytes(path.read_bytes()[:-20])
    assert read_headers([str(path)]) == ['image file is truncated']


def test_a_cache_that_cannot_be_written_does_not_stop_the_check(tmp_path, monkeypatch):
    path = layouts.write_image(tmp_path / 'a.png')
    monkeypatch.setenv('OMDET_CACHE', str(path))
    monkeypatch.setattr('mmdet_omdet.storage.file_memo.SETTLED_SECONDS', -1)
    assert read_headers([str(path)]) == [Header(WIDTH, HEIGHT)]


def test_a_png_with_a_faulty_colour_profile_loads_in_silence(tmp_path, capfd):
    path = layouts.write_image(tmp_path / 'a.png', layouts.picture(), icc_profile=b'faulty')
    assert_close(load_image(path), RGB, 0)
    assert capfd.readouterr().err == ''


@pytest.mark.filterwarnings('ignore::PIL.Image.DecompressionBombWarning')
@pytest.mark.parametrize('suffix', ['png', 'jpg', 'bmp'])
def test_a_huge_image_is_refused_before_it_is_decoded(suffix, tmp_path):
    path = layouts.write_image(tmp_path / f'huge.{suffix}')
    data = bytearray(path.read_bytes())
    if suffix == 'png':
        struct.pack_into('>II', data, 16, 30_000, 30_000)
        struct.pack_into('>I', data, 29, zlib.crc32(data[12:29]))
    elif suffix == 'jpg':
        struct.pack_into('>HH', data, data.index(b'\xff\xc0') + 5, 30_000, 30_000)
    else:
        struct.pack_into('<II', data, 18, 13_250, 13_250)
    path.write_bytes(data)
    assert read_headers([str(path)]) == ['more than 175,000,000 pixels']
    with pytest.raises(UserError, match='175,000,000 pixels'):
        load_image(path)


def test_a_ct_slice_has_its_window_by_record_and_by_path(tmp_path):
    record = open_data(layouts.deeplesion(tmp_path)).read_training().records[0]
    pixels = load_image(record)
    tissue, lesion = (round((units + 175) / 450 * 255) for units in (40, 185))
    assert (pixels[5, 5, 0], pixels[20, 20, 0]) == (tissue, lesion)
    assert pixels[0, :2, 0].tolist() == [0, 255]
    assert np.array_equal(load_image(record.image), pixels)


def test_images_are_listed_in_order_and_once(tmp_path):
    paths = [layouts.write_image(tmp_path / name) for name in ('a.JPG', 'b.png', 'sub/写真 1.jpg')]
    layouts.write_file(tmp_path / 'empty' / 'notes.txt', '')
    layouts.write_file(tmp_path / '._a.JPG', '')
    assert list_images([tmp_path, paths[1]]) == paths
    with pytest.raises(UserError, match='no images in'):
        list_images([tmp_path / 'empty'])
    with pytest.raises(UserError, match='does not exist'):
        list_images([tmp_path / 'c.jpg'])
