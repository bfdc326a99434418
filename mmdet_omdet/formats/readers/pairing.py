"""Find the images of formats that have one annotation file per image, named as the image is."""

import os
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import ImageEntry
from mmdet_omdet.formats.folders import images_in
from mmdet_omdet.formats.readers.image_finder import key_of
from mmdet_omdet.formats.readers.place import ANNOTATION_FOLDER, Place

# Where a folder's images are, from the most usual place to the least.
_IN_TWIN, _IN_SAME, _ELSEWHERE = range(3)


def pair_folders(place: Place, by_folder: dict[str, list[ImageEntry]]) -> list[str]:
    """Set the entries' paths, and return the folders to read.

    Left out are folders, such as a backup, whose images have labels in a more usual place.
    """
    ranks = {}
    example: tuple[str, str] | None = None
    # A search costs time for every folder of images, so with thousands it has to be the exception.
    for folder, entries in sorted(by_folder.items()):
        usual = dict.fromkeys(_twins(place, Path(folder)), _IN_TWIN)
        if place.images is None:
            usual[folder] = _IN_SAME
        if example and (guess := _by_analogy(*example, folder)):
            usual.setdefault(guess, _ELSEWHERE)
        home = next((home for home in usual if _pair_in(home, entries)), None)
        ranks[folder] = usual[home] if home else _ELSEWHERE
        if home is None:
            place.locate(entries, folder, place.split_of(folder))
            if len(homes := {os.path.dirname(e.path) for e in entries if e.path}) == 1:
                example = folder, homes.pop()

    owners: dict[str, str] = {}
    chosen = []
    for folder in sorted(ranks, key=ranks.__getitem__):
        paths = [entry.path for entry in by_folder[folder] if entry.path]
        taken = next((path for path in paths if path in owners), None)
        if taken is None:
            owners.update(dict.fromkeys(paths, folder))
            chosen.append(folder)
        elif ranks[owners[taken]] == ranks[folder]:
            raise UserError(
                f'{taken} has labels both in {owners[taken]} and in {folder}. '
                'Give the folder of those to use, or move the others away.'
            )
    return sorted(chosen)


def _twins(place: Place, folder: Path) -> list[str]:
    """The same path with `images` for `labels`, or the same subfolder of the given images."""
    if place.images:
        tail = folder.relative_to(place.root).parts
        return [os.path.join(place.images, *tail[i:]) for i in range(len(tail))]
    parts = folder.parts
    named = [i for i, part in enumerate(parts) if ANNOTATION_FOLDER.fullmatch(part)]
    return [
        os.path.join(*parts[:i], name, *parts[i + 1 :])
        for i in named[-1:]
        for name in ('images', 'JPEGImages')
    ]


def _by_analogy(labels: str, images: str, folder: str) -> str | None:
    """If xml/a has its images in frames/a, then xml/b has them in frames/b."""
    start = len(os.path.commonpath([labels, images]).split(os.sep))
    old, new, own = (path.split(os.sep) for path in (labels, images, folder))
    shared_end = len(os.path.commonprefix([old[start:][::-1], new[start:][::-1]]))
    end = len(old) - shared_end
    if start == end or own[start:end] != old[start:end]:
        return None
    return os.sep.join(own[:start] + new[start : len(new) - shared_end] + own[end:])


def _pair_in(folder: str, entries: list[ImageEntry]) -> bool:
    """Set the entries' paths if most of their images are in the folder, each name only once."""
    names = images_in(folder) if os.path.isdir(folder) else []
    by_key = {key_of(name): name for name in names}
    if not names or len(by_key) < len(names):
        return False
    # The stem of photo.png.jpg ends in a suffix, and so may the stem of its label file.
    found = [by_key.get(key_of(e.name + '.jpg')) or by_key.get(key_of(e.name)) for e in entries]
    if 2 * found.count(None) > len(found):
        return False
    for entry, name in zip(entries, found, strict=True):
        entry.path = name and folder + os.sep + name
    return True
