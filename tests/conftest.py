from pathlib import Path

import pytest
from hypothesis import settings

import mmdet_omdet  # noqa: F401  (must come before mmdet where mmcv has no compiled ops)

settings.register_profile('quick', derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile('quick')


@pytest.fixture(scope='session')
def shared_data():
    """The folder of real data sets beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / 'shared' / 'data'
    if not folder.is_dir():
        pytest.skip('needs the real data sets in ../shared/data')
    return folder
