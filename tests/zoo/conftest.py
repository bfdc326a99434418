import pytest


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv('OMDET_CACHE', str(tmp_path / 'cache'))
