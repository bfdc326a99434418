"""One HTTP download, with progress, retries and resuming."""

import os
import time
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import requests

from mmdet_omdet.progress import progress
from mmdet_omdet.storage import hosts

_TIMEOUTS = (5.0, 15.0)  # to connect, and between two pieces of the answer
_PAUSES = (0.25, 0.5, 2.0)  # between attempts that gained nothing


def transfer(url: str, partial: Path, is_checked: bool) -> None:
    """Complete the file ``partial`` from ``url``, or raise an ``OSError`` that says why not.

    ``is_checked`` promises a hash check of the result. That makes it safe to resume from a server
    that does not say which version of the file it has.
    """
    host = urlsplit(url).netloc.rpartition('@')[2]
    hosts.require_up(host)
    furthest = start = _size(partial)
    pauses = list(_PAUSES)
    while True:
        try:
            _attempt(url, partial, is_checked)
        except requests.RequestException as error:
            if _size(partial) > furthest:
                furthest, pauses = _size(partial), list(_PAUSES)
            is_silent = isinstance(error, requests.Timeout) and furthest == start
            if is_silent or not pauses:
                raise _give_up(host, error, has_answered=furthest > start) from error
            time.sleep(pauses.pop(0))
        else:
            hosts.report_up(host)
            return


def _give_up(host: str, error: requests.RequestException, has_answered: bool) -> OSError:
    if error.response is not None:
        return hosts.report_down(host, f'{host} answers {error.response.status_code}', False)
    if has_answered or isinstance(error, requests.exceptions.ChunkedEncodingError):
        return hosts.report_down(host, f'the connection to {host} keeps breaking', False)
    return hosts.report_down(host, f'{host} cannot be reached ({type(error).__name__})')


def _attempt(url: str, partial: Path, is_checked: bool) -> None:
    version_file = partial.with_name(f'{partial.name}.version')
    version = version_file.read_text(encoding='utf-8') if version_file.is_file() else ''
    offset = _size(partial) if version or is_checked else 0
    headers = {'Accept-Encoding': 'identity'}
    if offset:
        headers['Range'] = f'bytes={offset}-'
        if version:
            headers['If-Range'] = version

    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUTS) as response:
        if offset and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            partial.unlink()
            return _attempt(url, partial, is_checked)
        _require_file(response)
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            offset = 0
        with partial.open('ab' if offset else 'wb') as file:
            version_file.write_text(_version(response), encoding='utf-8')
            length = response.headers.get('Content-Length', '')
            total = offset + int(length) if length.isdigit() else None
            name = url.partition('?')[0].rpartition('/')[2][:40]
            with progress(
                None, name, initial=offset, total=total, unit='B', unit_scale=True
            ) as bar:
                for block in response.iter_content(1 << 16):
                    bar.update(file.write(block))
            file.flush()
            os.fsync(file.fileno())
    if total and _size(partial) < total:  # urllib3 1 does not notice.
        raise requests.exceptions.ChunkedEncodingError
    version_file.unlink()


def _require_file(response: requests.Response) -> None:
    if response.status_code >= 500 or response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        response.raise_for_status()
    if not response.ok:
        raise OSError(f'the server answers {response.status_code}')
    if response.headers.get('Content-Type', '').startswith('text/html'):
        raise OSError('the server sends a web page, not a file')


def _version(response: requests.Response) -> str:
    """What If-Range accepts: a strong entity tag, or a date."""
    tag = response.headers.get('ETag', '')
    return tag if tag.startswith('"') else response.headers.get('Last-Modified', '')


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
