import cv2
import numpy as np
import pytest
from PIL import Image

from mmdet_omdet.formats import as_bgr, load_image


def inked(ink, hidden):
    """Four RGBA pixels of ink, then four transparent ones."""
    return np.uint8([[(ink, ink, ink, 255)] * 4 + [(hidden, hidden, hidden, 0)] * 4])


@pytest.mark.parametrize(
    'name', ['RGBA.png', 'LA.png', 'RGBA.webp', 'RGBA.tif', 'LA.tif', 'RGBA.gif']
)
@pytest.mark.parametrize(('ink', 'ground'), [(0, 255), (255, 0), (120, 255)])
def test_ink_stands_out_from_a_transparent_ground(name, ink, ground, tmp_path):
    image = Image.fromarray(inked(ink, ink)).convert(name.split('.')[0])
    image.save(tmp_path / name, lossless=True)
    assert load_image(tmp_path / name)[0, [0, -1]].tolist() == [[ink] * 3, [ground] * 3]


@pytest.mark.parametrize(('mode', 'key'), [('P', 1), ('L', 1), ('RGB', (1, 1, 1))])
def test_a_pngs_transparent_colour_is_ground(mode, key, tmp_path):
    Image.fromarray(np.uint8([[0, 1]])).convert(mode).save(tmp_path / 'a.png', transparency=key)
    assert load_image(tmp_path / 'a.png')[0, :, 0].tolist() == [0, 255]


def test_a_deep_png_has_its_transparency(tmp_path):
    cv2.imwrite(str(tmp_path / 'a.png'), inked(0, 0).astype(np.uint16) * 257)
    assert load_image(tmp_path / 'a.png')[0, [0, -1], 0].tolist() == [0, 255]


def test_black_and_white_ink_together_lie_on_grey():
    pixels = as_bgr(np.vstack([inked(0, 0), inked(255, 0)]))
    assert pixels[:, [0, -1], 0].tolist() == [[0, 128], [255, 128]]


def test_an_array_is_blended_by_its_alpha():
    assert as_bgr(np.uint8([[(0, 50, 200, 51)]])).tolist() == [[[204, 214, 244]]]


@pytest.mark.parametrize('alpha', [0, 255])
def test_an_alpha_that_says_nothing_is_dropped(alpha):
    assert as_bgr(np.uint8([[(1, 2, 3, alpha)]])).tolist() == [[[1, 2, 3]]]
