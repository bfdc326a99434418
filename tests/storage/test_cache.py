import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support.faults import DAMAGE, damage_files

import mmdet_omdet
from mmdet_omdet.storage.cache import DAY, Cache, cache_dir, cache_key

CACHE = Cache('things', code=('storage',), libraries=('numpy',))
ASK = """
import sys
from mmdet_omdet.storage.cache import Cache
print(Cache('things', ('zoo',), ('sums', 'torch')).get('key', lambda: sys.argv[1]))
assert 'torch' not in sys.modules
"""


def files():
    return sorted(path for path in cache_dir().rglob('*') if path.is_file())


@pytest.mark.parametrize(
    'value',
    [np.float16([[1, 2], [3, np.inf]]).T, np.array(7), np.zeros((0, 3)), 0, {'鮫\udc80': [0.1]}],
)
def test_a_value_is_computed_once_and_comes_back_as_it_was(value):
    CACHE.get(('key', Path('a'), np.arange(3)), lambda: value)
    found = CACHE.get(('key', Path('a'), np.arange(3)), lambda: pytest.fail('computed again'))
    np.testing.assert_equal(found, value)
    assert type(found) is type(value) and np.asarray(found).dtype == np.asarray(value).dtype


def test_arrays_with_the_same_bytes_are_different_keys():
    arrays = np.zeros(4, 'f4'), np.zeros((2, 2), 'f4'), np.zeros(4, 'i4')
    assert len({*map(cache_key, arrays)}) == 3


@pytest.mark.parametrize('way', DAMAGE)
def test_a_damaged_entry_is_made_again(way):
    values = [np.full(999, 1.5), np.full(999, 2.5), ['a' * 99]]
    for key, value in enumerate(values):
        CACHE.write(key, value)
    damage_files(files(), [way])
    for key, value in enumerate(values):
        assert CACHE.read(key) is None
        CACHE.get(key, value.copy)
        np.testing.assert_equal(CACHE.read(key), value)


@pytest.mark.parametrize('setting', ['OMDET_PRECISION', 'OMDET_FAST'])
def test_an_entry_belongs_to_its_settings(setting, monkeypatch):
    CACHE.write('key', 1)
    with monkeypatch.context() as patch:
        patch.setenv(setting, 'other')
        assert CACHE.read('key') is None
    assert CACHE.read('key') == 1


def test_an_entry_lasts_as_long_as_the_source_and_libraries_that_made_it(tmp_path):
    package, library = tmp_path / 'mmdet_omdet', tmp_path / 'sums-1.dist-info' / 'METADATA'
    ignore = shutil.ignore_patterns('.mim')
    shutil.copytree(Path(mmdet_omdet.__file__).parent, package, ignore=ignore)
    library.parent.mkdir()

    def ask(answer, changed, text):
        changed.write_text(text)
        command = [sys.executable, '-c', ASK, answer]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    assert ask('first', library, 'Name: sums\nVersion: 1\n') == 'first'
    assert ask('unrelated', package / 'version.py', "__version__ = '9'") == 'first'
    assert ask('edited', package / 'zoo' / 'entries.py', 'SCALE = 2') == 'edited'
    assert ask('upgraded', library, 'Name: sums\nVersion: 2\n') == 'upgraded'


def test_unused_entries_are_removed_and_those_of_other_code_sooner(monkeypatch):
    other_code, other_kind = Cache('things', code=('zoo',)), Cache('more', code=('zoo',))
    for cache, key in [(CACHE, 'used'), (CACHE, 'unused'), (other_code, 1), (other_kind, 1)]:
        cache.write(key, 'value')
    foreign = [files()[0].with_name('notes.txt'), cache_dir() / 'downloads' / ('0' * 32)]
    for path in foreign:
        path.parent.mkdir(exist_ok=True)
        path.touch()

    def wait(days):
        """Give the number of files that the next write then removes."""
        before, now = files(), time.time() + days * DAY
        os.utime(CACHE._entry('used'), (now, now))
        with monkeypatch.context() as patch:
            patch.setattr(time, 'time', lambda: now)
            CACHE.write('new', 'value')
        return len(set(before) - set(files()))

    assert wait(6) == 0
    assert wait(8) == 2 and other_code.read(1) is None  # with its folder's note of the day
    assert len([*cache_dir().glob('computed/things/*')]) == 1
    wait(31)
    assert [CACHE.read('used'), CACHE.read('unused'), other_kind.read(1)] == ['value', None, None]
    assert all(path.exists() for path in foreign)


def test_reading_an_entry_counts_as_using_it():
    CACHE.write('key', 1)
    for path in files():
        os.utime(path, (1, 1))
    CACHE.read('key')
    assert time.time() - max(path.stat().st_mtime for path in files()) < DAY


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr('tempfile.tempdir', str(tmp_path))
    cache_dir().write_text('in the way')
    assert [CACHE.get('key', lambda: 1), CACHE.get('key', lambda: 2)] == [1, 2]
    with CACHE.relied_on():
        CACHE.write('key', 3)
        CACHE.write('other', 4)
        assert CACHE.read('key') == 3
    assert CACHE.read('key') is None and [*tmp_path.iterdir()] == [cache_dir()]
    assert capsys.readouterr().err.count('will not be kept') == 1
