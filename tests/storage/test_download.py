import hashlib
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.file_server import file_server

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage import transfer
from mmdet_omdet.storage.cache import cache_dir
from mmdet_omdet.storage.download import by_hand_dir, fetch, torch_hub_file

CONTENT = random.Random(0).randbytes(6 << 16)
DIGEST = hashlib.sha256(CONTENT).hexdigest()
NAME = f'model-{DIGEST[:8]}.pth'


@pytest.fixture
def url(server):
    server.files[f'/v2/{NAME}'] = CONTENT
    return f'{server.url}/v2/{NAME}'


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_a_file_is_downloaded_once_also_by_several_at_a_time(server, url):
    with ThreadPoolExecutor(3) as pool:
        paths = set(pool.map(fetch, [url] * 3))
    assert paths == {fetch(url)}
    assert fetch(url).read_bytes() == CONTENT
    assert len(server.requests) == 1


def test_equal_names_at_different_addresses_stay_apart(server):
    server.files.update({'/a/model.pth': b'a', '/b/model.pth': b'b'})
    put(by_hand_dir() / 'model.pth', b'some other model')
    assert [fetch(f'{server.url}/{x}/model.pth').read_bytes() for x in 'ab'] == [b'a', b'b']


def test_a_broken_download_goes_on_for_as_long_as_it_gains(server, url):
    server.faults += [503, *['cut'] * 5]
    assert fetch(url).read_bytes() == CONTENT
    assert [span for _, span in server.requests[2:]] == [f'bytes={i << 16}-' for i in range(1, 6)]


@pytest.mark.parametrize('then', ['same', 'changed', 'shorter', 'no ranges'])
def test_a_later_run_resumes_only_the_same_file(server, then):
    server.files['/m.pth'] = CONTENT
    server.faults += ['cut', 500, 500, 500]
    with pytest.raises(UserError, match='answers 500'):
        fetch(f'{server.url}/m.pth')
    assert not list(cache_dir().rglob('*.pth'))
    server.files['/m.pth'] = {'changed': CONTENT[::-1], 'shorter': b'x'}.get(then, CONTENT)
    server.faults += ['whole'] * (then == 'no ranges')
    assert fetch(f'{server.url}/m.pth').read_bytes() == server.files['/m.pth']
    assert server.requests[-1][1] == 'bytes=65536-'


def test_a_wrong_hash_is_refused_and_not_kept(server, url):
    server.files[f'/v2/{NAME}'] = b'other'
    with pytest.raises(UserError, match=f'should start with {DIGEST[:8]}'):
        fetch(url)
    assert not list(cache_dir().rglob('*.pth')) + list(cache_dir().rglob('*.part'))
    assert fetch(url, hashlib.sha256(b'other').hexdigest()).read_bytes() == b'other'


def test_a_date_in_the_name_is_not_taken_for_a_hash(server):
    server.files['/model-20240131.pth'] = b'x'
    assert fetch(f'{server.url}/model-20240131.pth').read_bytes() == b'x'


@pytest.mark.parametrize('name', [NAME, 'no_hash.pth'])
def test_a_damaged_cached_file_is_fetched_again(server, name):
    server.files[f'/{name}'], url = CONTENT, f'{server.url}/{name}'
    fetch(url).write_bytes(CONTENT[:10])
    assert fetch(url).read_bytes() == fetch(url).read_bytes() == CONTENT
    assert len(server.requests) == 2


def test_a_web_page_is_not_cached_as_the_file(server):
    server.files['/m.pth'] = b'<html>Sign in</html>'
    server.faults.append('page')
    with pytest.raises(UserError, match='web page'):
        fetch(f'{server.url}/m.pth')


def test_the_mirror_takes_the_place_of_the_host(server, url, monkeypatch):
    with file_server() as origin:
        monkeypatch.setenv('OMDET_MIRROR', f'{server.url}/')
        assert fetch(f'{origin.url}/v2/{NAME}?token=secret').read_bytes() == CONTENT
    assert (origin.requests, server.requests) == ([], [(f'/v2/{NAME}', None)])


@pytest.mark.parametrize('place', ['own name', 'alias', 'torch hub'])
def test_a_file_that_is_already_here_is_used(server, url, place):
    paths = {'own name': by_hand_dir() / NAME, 'alias': by_hand_dir() / 'r50.pth'}
    path = put(paths.get(place, torch_hub_file(url)), CONTENT)
    assert (fetch(url, alias='r50.pth'), server.requests) == (path, [])


def test_a_wrong_file_from_the_user_is_named_and_left(url):
    path = put(by_hand_dir() / NAME, CONTENT[:10])
    with pytest.raises(UserError, match=f'{path}.*truncated'):
        fetch(url)
    assert path.exists()


def test_a_file_on_google_drive_says_where_to_put_it(monkeypatch):
    monkeypatch.setattr(transfer, 'transfer', lambda *_, **__: pytest.fail('must not connect'))
    with pytest.raises(UserError, match=f'Google Drive.*save it as {by_hand_dir()}/soco.pth'):
        fetch('https://drive.google.com/file/d/x/view', alias='soco.pth')


def test_a_missing_file_does_not_stop_the_next(server, url):
    for _ in range(3):
        with pytest.raises(UserError, match='404') as caught:
            fetch(server.url.replace('//', '//me:secret@') + '/absent.pth?token=secret')
        assert 'secret' not in str(caught.value)
    assert fetch(url).read_bytes() == CONTENT


@pytest.mark.parametrize(('fault', 'most_requests'), [('hang', 1), (503, 8)])
def test_a_host_that_is_down_is_not_asked_for_every_model(
    server, fault, most_requests, monkeypatch
):
    monkeypatch.setattr(transfer, '_TIMEOUTS', (1, 0.3))
    server.faults += [fault] * 200
    for number in range(33):
        with pytest.raises(UserError, match='Cannot download.*OMDET_MIRROR'):
            fetch(f'{server.url}/{number}.pth')
    assert len(server.requests) <= most_requests


def test_a_host_that_refuses_connections_is_named(server):
    with socket.socket() as deaf:
        deaf.bind(('127.0.0.1', 0))
        host = f'127.0.0.1:{deaf.getsockname()[1]}'
        with pytest.raises(UserError, match=f'{host} cannot be reached'):
            fetch(f'http://{host}/m.pth')


def test_names_cannot_leave_the_cache(server, tmp_path):
    server.files['/..%2F..%2Fout.pth'] = b'x'
    put(by_hand_dir() / 'unrelated', b'')
    put(tmp_path / 'secret', b'secret')
    path = fetch(f'{server.url}/..%2F..%2Fout.pth', alias='../secret')
    assert path.resolve().parent == cache_dir() / 'downloads'


def test_a_missing_local_file_is_named(tmp_path):
    with pytest.raises(UserError, match='absent.pth does not exist'):
        fetch(tmp_path / 'absent.pth')
