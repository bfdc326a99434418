import shutil
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from mmdet_omdet.datasets import fingerprints as module
from mmdet_omdet.datasets.fingerprints import fingerprints
from mmdet_omdet.storage import file_memo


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


def test_a_file_is_read_again_only_once_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(file_memo, 'SETTLED_SECONDS', -1)
    monkeypatch.setattr(module, 'fingerprint', reads := Mock(wraps=module.fingerprint))
    (path := tmp_path / 'a.bmp').write_bytes(b'first')
    assert (first := fingerprints([str(path)])) == fingerprints([str(path)])
    assert reads.call_count == 1
    path.write_bytes(b'second')
    assert fingerprints([str(path)]) != first
