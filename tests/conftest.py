from pathlib import Path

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
