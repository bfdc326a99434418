"""List a folder tree once, for every reader to search."""

import os
from collections.abc import Container, Iterable
from pathlib import Path

from mmdet_omdet.errors import UserError

IMAGE_SUFFIXES = frozenset(
    ['jpg', 'jpeg', 'jpe', 'jfif', 'png', 'bmp', 'tif', 'tiff', 'webp', 'gif', 'ppm', 'pgm', 'avif']
)
IMAGE = 'image'
"""The kind of every image file. Any other file's kind is its suffix, in lower case."""
MAX_DEPTH = 10
MAX_FOLDERS = 500_000

Listing = dict[str, list[str]]
"""The sorted file names in each folder, by the folder's absolute path."""


def kind_of(name: str) -> str:
    suffix = name.rpartition('.')[2].lower()
    return IMAGE if suffix in IMAGE_SUFFIXES else suffix


def list_tree(roots: Iterable[Path], skipped: Container[str] = ()) -> dict[str, Listing]:
    """The files below the roots by kind, without hidden ones, following symbolic links."""
    tree: dict[str, Listing] = {}
    pending = [(str(root), frozenset[tuple[int, int]]()) for root in roots]
    for folder, ancestors in pending:
        try:
            status = os.stat(folder)
            identity = status.st_dev, status.st_ino
            if identity in ancestors or len(ancestors) > MAX_DEPTH:
                continue
            with os.scandir(folder) as scan:
                entries = sorted((entry.name, entry.is_dir()) for entry in scan)
        except PermissionError:
            # Such as lost+found. Images that lie in it are reported as missing.
            if not ancestors:
                raise
            continue
        here: dict[str, list[str]] = {}
        for name, is_folder in entries:
            if name[0] == '.':
                continue
            if not is_folder:
                here.setdefault(kind_of(name), []).append(name)
            elif name not in skipped:
                pending.append((os.path.join(folder, name), ancestors | {identity}))
        for kind, names in here.items():
            tree.setdefault(kind, {})[folder] = names
        if len(pending) > MAX_FOLDERS:
            raise UserError(
                f'{pending[0][0]} holds more than {MAX_FOLDERS:,} folders. '
                'Give the folder of one data set.'
            )
    return tree


def images_in(folder: str) -> list[str]:
    """The names of the images directly in a folder."""
    return sorted(name for name in os.listdir(folder) if name[0] != '.' and kind_of(name) == IMAGE)


def paths_in(listing: Listing) -> list[str]:
    return [folder + os.sep + name for folder in sorted(listing) for name in listing[folder]]


def is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder.rstrip(os.sep) + os.sep)


def parts_of(written: str) -> list[str]:
    """The parts of a path as any system writes it."""
    parts = written.strip().replace('\\', '/').split('/')
    return [part for part in parts if part not in ('', '.', '..')]
