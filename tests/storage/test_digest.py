import hashlib
import os

import pytest

from mmdet_omdet.storage import digest


def test_an_unchanged_file_is_read_once(tmp_path, monkeypatch):
    path = tmp_path / 'file'
    path.write_bytes(b'one')
    assert digest.file_digest(path) == hashlib.sha256(b'one').hexdigest()
    monkeypatch.setattr(digest, 'read_digest', lambda _: pytest.fail('read again'))
    assert digest.file_digest(path) == hashlib.sha256(b'one').hexdigest()


def test_a_change_that_keeps_size_and_time_is_noticed(tmp_path):
    path = tmp_path / 'file'
    for content in (b'one', b'two', b'six'):
        path.write_bytes(content)
        os.utime(path, (1, 1))
        assert digest.file_digest(path) == hashlib.sha256(content).hexdigest()


def test_a_models_revision_follows_the_files_of_its_folder(tmp_path):
    (tmp_path / 'model.safetensors').write_text('weights')
    before = digest.model_revision(str(tmp_path))
    assert digest.model_revision(str(tmp_path)) == before
    (tmp_path / 'model.safetensors').write_text('new weights')
    assert digest.model_revision(str(tmp_path)) != before
    assert digest.model_revision('nobody/nothing') is None
