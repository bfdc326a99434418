import pytest

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.writable import require_writable


def test_a_folder_that_can_be_made_passes_and_is_not_made(tmp_path):
    require_writable(tmp_path / 'new' / 'deeper')
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize('name', ['file', 'file/below', 'broken link'])
def test_a_place_that_takes_no_files_is_refused(tmp_path, name):
    (tmp_path / 'file').touch()
    (tmp_path / 'broken link').symlink_to(tmp_path / 'gone')
    with pytest.raises(UserError, match='Cannot write in'):
        require_writable(tmp_path / name)
