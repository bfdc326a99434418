import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import mmdet_omdet  # noqa: F401  (must come before mmdet where mmcv has no compiled ops)

settings.register_profile('quick', derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile('quick')


@pytest.fixture(scope='session', autouse=True)
def _empty_cache(tmp_path_factory):
    """What earlier code computed must not answer for today's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('OMDET_CACHE', str(tmp_path_factory.mktemp('cache')))
        yield


@pytest.fixture(scope='session', autouse=True)
def _same_precision_on_every_machine():
    """bfloat16 has tests of its own. With OMDET_PRECISION=bfloat16, most others run in it too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('OMDET_PRECISION', os.environ.get('OMDET_PRECISION', 'float32'))
        yield


@pytest.fixture(scope='session')
def shared_data():
    """The folder of real data sets beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / 'shared' / 'data'
    if not folder.is_dir():
        pytest.skip('needs the real data sets in ../shared/data')
    return folder


@pytest.fixture(scope='session')
def trained(tmp_path_factory):
    """A folder with two data sets that name the same boxes differently, and a run on both."""
    from support import layouts, runs

    root = tmp_path_factory.mktemp('trained')
    pets = layouts.voc(root / 'pets')
    marks = layouts.yolo(root / 'marks', classes=('St. John, red', '緑の箱'))
    phrases = layouts.write_file(root / 'phrases.yaml', 'cat: a small feline\n')
    runs.train(root / 'run', pets, marks, steps=90, options=['--phrases', phrases])
    return root


@pytest.fixture
def float32(monkeypatch):
    """For comparisons that are finer than bfloat16."""
    monkeypatch.setenv('OMDET_PRECISION', 'float32')


@pytest.fixture(scope='session')
def scene():
    """Two small images of different sizes, with boxes for every level and across the borders."""
    import torch

    generator = torch.Generator().manual_seed(0)
    sizes = [(90, 150), (41, 97)]  # Compiled mmcv's deformable layers need 3 cells a side.
    images = [torch.randint(256, (3, *size), generator=generator).byte() for size in sizes]
    batch = torch.full((2, 3, 96, 160), 77, dtype=torch.uint8)
    for padded, image in zip(batch, images, strict=True):
        padded[:, : image.shape[1], : image.shape[2]] = image
    first = [[0, 0, 30, 20], [100.5, 7.2, 160, 96], [5, -40, 150, 110], [-90, -100, 230, 200]]
    second = [[40, 9, 43, 11], [-200, -200, 280, 290], [-200, 3, 400, 50], [2, 2, 90, 40]]
    boxes = [torch.tensor(own, dtype=torch.float32) for own in (first, second)]
    return SimpleNamespace(images=images, boxes=boxes, inputs=(batch, boxes, sizes))
