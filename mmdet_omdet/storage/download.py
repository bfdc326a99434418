"""Turn a path or URL into a checked file on this machine, downloading only when needed."""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.atomic import write_text
from mmdet_omdet.storage.cache import cache_dir
from mmdet_omdet.storage.digest import file_digest, read_digest, text_digest

# mmdet and torchvision end a file's name with the start of its SHA-256. A date is not that.
_HASH_IN_NAME = re.compile(r'-(?!20\d\d[01]\d[0-3]\d)([0-9a-f]{8})\.\w+$')
_BROWSER_ONLY = 'drive.google.com'


def is_url(source: str | Path) -> bool:
    return str(source).lower().startswith(('http://', 'https://'))


def by_hand_dir() -> Path:
    """The folder for files that the user fetched: ``$OMDET_CHECKPOINTS``, or one in the cache."""
    return Path(os.environ.get('OMDET_CHECKPOINTS') or cache_dir() / 'by_hand').expanduser()


def torch_hub_file(url: str) -> Path:
    """Where torch and mmengine keep their download of ``url``."""
    default = Path(os.environ.get('XDG_CACHE_HOME') or '~/.cache') / 'torch'
    home = Path(os.environ.get('TORCH_HOME') or default).expanduser()
    return home / 'hub' / 'checkpoints' / _file_name(url)


def fetch(source: str | Path, sha256: str | None = None, alias: str | None = None) -> Path:
    """The local file for ``source``.

    Args:
        source: A path, or an http(s) URL. ``$OMDET_MIRROR`` replaces a URL's scheme and host.
        sha256: The content's SHA-256, or its start; empty for no check. The default is the one in
            the file name of a URL, if there is one.
        alias: The name under which the user may have put the file into ``by_hand_dir()``.
    """
    if not is_url(source):
        path = Path(source).expanduser()
        if not path.is_file():
            raise UserError(f'The checkpoint {path} does not exist. Check the path.')
        return _checked(path, sha256)

    url = str(source)
    name = _file_name(url)
    if sha256 is None and (in_name := _HASH_IN_NAME.search(name)):
        sha256 = in_name[1]
    by_hand = [by_hand_dir() / _harmless(alias)] if alias else []
    if sha256:  # Without a hash, a name such as model.pth could be some other model's file.
        by_hand.insert(0, by_hand_dir() / name)
    for path in by_hand:
        if path.is_file():
            return _checked(path, sha256)

    cached = cache_dir() / 'downloads' / f'{text_digest(url)[:12]}-{name}'
    if _is_intact(cached, sha256):
        return cached
    if sha256 and (path := torch_hub_file(url)).is_file() and _matches(path, sha256):
        return path
    try:
        _download(_address(url, alias), cached, sha256)
    except UserError as error:
        remedy = (
            f', or fetch {_public(url)} yourself and save it as {by_hand[0]}' if by_hand else ''
        )
        raise UserError(f'{error} Set OMDET_MIRROR to a server that has it{remedy}.') from error
    return cached


def _address(url: str, alias: str | None) -> str:
    parts = urlsplit(url)
    mirror = os.environ.get('OMDET_MIRROR', '').strip().rstrip('/')
    if mirror and not is_url(mirror):
        raise UserError('OMDET_MIRROR must start with http:// or https://.')
    if parts.hostname != _BROWSER_ONLY:
        return mirror + parts.path if mirror else url
    if mirror and alias:
        return f'{mirror}/{quote(_harmless(alias))}'
    raise UserError('The file is on Google Drive, which serves it only to a browser.')


def _download(url: str, target: Path, sha256: str | None) -> None:
    # Imported here so that a run with everything cached does not wait for them.
    from filelock import FileLock

    from mmdet_omdet.storage.transfer import transfer

    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f'{target}.lock'):
        if _is_intact(target, sha256):  # Another process was faster.
            return
        partial = target.with_name(f'{target.name}.part')
        try:
            transfer(url, partial, is_checked=bool(sha256))
        except OSError as error:
            raise UserError(f'Cannot download {_public(url)}: {error}.') from error
        actual = read_digest(partial)
        if sha256 and not actual.startswith(sha256):
            partial.unlink()
            raise UserError(_mismatch(_public(url), actual, sha256))
        write_text(_digest_file(target), actual)
        partial.replace(target)


def _is_intact(download: Path, sha256: str | None) -> bool:
    """A file without a published hash must still be what arrived."""
    if not sha256 and (noted := _digest_file(download)).is_file():
        sha256 = noted.read_text(encoding='latin-1')
    return download.is_file() and _matches(download, sha256)


def _digest_file(download: Path) -> Path:
    return download.with_name(f'{download.name}.sha256')


def _matches(path: Path, sha256: str | None) -> bool:
    return not sha256 or file_digest(path).startswith(sha256)


def _checked(path: Path, sha256: str | None) -> Path:
    if sha256 and not _matches(path, sha256):
        raise UserError(f'{_mismatch(path, file_digest(path), sha256)} Fetch it again.')
    return path


def _mismatch(source: str | Path, actual: str, expected: str) -> str:
    return (
        f'The SHA-256 of {source} is {actual}, but should start with {expected}: it is truncated, '
        'damaged or another file. (If it is right, give that hash as sha256 in the zoo file.)'
    )


def _file_name(url: str) -> str:
    return _harmless(unquote(urlsplit(url).path.rpartition('/')[2]))


def _harmless(name: str) -> str:
    """A name that stays inside the folder it is joined to."""
    return re.sub(r'[^\w.+-]', '_', name)[-150:].lstrip('.') or 'checkpoint'


def _public(url: str) -> str:
    """The URL without password and query, since messages end up in shared reports."""
    parts = urlsplit(url)
    return f'{parts.scheme}://{parts.netloc.rpartition("@")[2]}{parts.path}'
