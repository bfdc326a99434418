import pytest
from support.file_server import file_server

from mmdet_omdet.storage import hosts, transfer


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    for name in ('OMDET_CACHE', 'OMDET_CHECKPOINTS', 'TORCH_HOME'):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.delenv('OMDET_MIRROR', raising=False)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(transfer, '_PAUSES', (0, 0, 0))
    monkeypatch.setattr(hosts, '_outages', {})
    with file_server() as running:
        yield running
