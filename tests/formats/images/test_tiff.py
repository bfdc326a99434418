import numpy as np
import pytest
import tifffile
from support import layouts

from mmdet_omdet.cli.main import main
from mmdet_omdet.formats import load_image, open_data
from mmdet_omdet.formats.images.checks import check_image

RAMP = np.arange(40 * 48).reshape(40, 48) % 200


@pytest.fixture(autouse=True)
def _nothing_told(monkeypatch):
    monkeypatch.setattr('mmdet_omdet.formats.images.remarks._told', {})


@pytest.fixture
def loaded(tmp_path):
    def load(values, **options):
        tifffile.imwrite(tmp_path / 'a.tif', values, **options)
        pixels = load_image(tmp_path / 'a.tif')
        assert check_image(str(tmp_path / 'a.tif'))[:2] == pixels.shape[1::-1]
        return pixels

    return load


def bands(count, dtype=np.uint16):
    """Band n, from 0, is the ramp plus n in 8 bits."""
    values = RAMP[..., None] + np.arange(count)
    return (values * {np.uint8: 1, np.uint16: 257, np.float32: 1 / 255}[dtype]).astype(dtype)


@pytest.mark.parametrize(
    ('dtype', 'value', 'tag'),
    [
        ('f4', -9999, '-9999'),
        ('f4', -9999, None),
        ('f4', 0.1, '0.1'),
        ('f4', np.nan, 'nan'),
        ('f4', np.inf, None),
        ('f4', np.finfo('f4').min, '-3.40282e+38'),
        ('f8', np.finfo('f8').min, None),
        ('i2', -500, '-500'),
        ('u2', 65535, '65535'),
    ],
)
@pytest.mark.filterwarnings('error')
def test_no_data_values_are_black_and_leave_the_contrast_alone(dtype, value, tag, loaded, capfd):
    tags = [(42113, 's', 0, tag)] if tag else []
    pixels = loaded(np.array([[value, 100, 104, 112]], dtype), extratags=tags)
    assert pixels[0, :, 0].tolist() == [0, 0, 85, 255]
    assert capfd.readouterr().err == ''


def test_a_tile_without_any_data_is_black(loaded):
    assert not loaded(np.full((4, 6), np.nan, 'f4')).any()


@pytest.mark.parametrize('dtype', [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize('count', [2, 4, 13])
@pytest.mark.parametrize('planar', [False, True])
def test_the_first_bands_are_red_green_and_blue(dtype, count, planar, loaded):
    values = np.moveaxis(bands(count, dtype), 2, 0) if planar else bands(count, dtype)
    pixels = loaded(values, photometric='minisblack', planarconfig=2 if planar else 1)
    assert np.array_equal(pixels, RAMP[..., None] + (min(2, count - 1), 1, 0))


@pytest.mark.parametrize('compression', ['lzw', 'zlib', 'zstd', 'packbits', 'lerc'])
def test_tiled_and_compressed_files_give_the_same_pixels(compression, loaded):
    options = dict(compression=compression, tile=(32, 32), bigtiff=True, planarconfig='contig')
    assert np.array_equal(loaded(bands(5), **options), RAMP[..., None] + (2, 1, 0))


@pytest.mark.parametrize('dtype', [np.uint8, np.uint16])
@pytest.mark.parametrize('count', [4, 6])
def test_bands_that_a_writer_calls_alpha_or_pages_are_bands(dtype, count, loaded, capsys):
    assert np.array_equal(loaded(bands(count, dtype)), RAMP[..., None] + (2, 1, 0))
    assert f'{count} bands, bands 1, 2 and 3' in capsys.readouterr().err


@pytest.mark.parametrize('names', ['Blue Green Red NIR', 'B2 B3 B4 B8'])
def test_bands_that_gdal_has_named_are_taken_by_name(names, loaded, capsys):
    item = '<Item name="DESCRIPTION" sample="{}" role="description">{}</Item>'
    items = ''.join(item.format(*pair) for pair in enumerate(names.split()))
    tags = [(42112, 's', 0, f'<GDALMetadata>{items}</GDALMetadata>')]
    assert np.array_equal(loaded(bands(4), extratags=tags), RAMP[..., None] + (0, 1, 2))
    assert 'bands 3, 2 and 1' in capsys.readouterr().err


def test_of_several_pages_the_first_is_taken_and_that_is_said_once(loaded, capsys):
    for _ in range(2):
        assert np.array_equal(loaded(np.moveaxis(bands(5), 2, 0))[..., 0], RAMP)
    assert capsys.readouterr().err.count('several pages') == 1


def test_a_data_set_says_once_which_bands_are_taken(tmp_path, capsys):
    root = layouts.yolo(tmp_path / 'data')
    for number, path in enumerate(sorted(root.rglob('*.jpg'))):
        tifffile.imwrite(path.with_suffix('.tif'), bands(4) + number)
        path.unlink()
    assert main(['inspect', str(root), '--out', str(tmp_path / 'sheet')]) == 0
    assert ''.join(capsys.readouterr()).count('bands 1, 2 and 3') == 1
    assert 'bands 1, 2 and 3' in open_data(root).read_training().problems[0]


@pytest.mark.parametrize('compression', [None, 'lzw', 'zlib'])
@pytest.mark.parametrize('share', [0.002, 0.02, 0.6])
def test_a_cut_off_file_is_refused_without_noise(compression, share, tmp_path, caplog):
    path = tmp_path / 'a.tif'
    tifffile.imwrite(path, bands(4), compression=compression, rowsperstrip=8)
    path.write_bytes(path.read_bytes()[: max(6, int(share * path.stat().st_size))])
    assert isinstance(check_image(str(path)), str) and not caplog.records
