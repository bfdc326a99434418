import shutil

import numpy as np
import pytest
from PIL import Image

from mmdet_omdet.datasets.fingerprints import fingerprints


@pytest.mark.parametrize('suffix', ['jpg', 'png', 'bmp', 'tif'])
def test_an_image_is_known_by_its_content_alone(suffix, tmp_path):
    """Large dark frames that differ in one spot, as a microscope gives them."""
    paths = [str(tmp_path / f'{number}.{suffix}') for number in range(6)]
    for number, path in enumerate(paths):
        pixels = np.zeros((1000, 1500), np.uint8)
        pixels[200:208, 100 + 37 * number : 108 + 37 * number] = 255
        Image.fromarray(pixels).save(path)
    copy = shutil.copy(paths[2], tmp_path / 'renamed')
    prints = fingerprints([*paths, str(copy)])
    assert len(set(prints)) == len(paths)
    assert prints[-1] == prints[2]
