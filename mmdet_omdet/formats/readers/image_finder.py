"""Match the image names in annotations with files, whatever machine the names were written on."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.folders import IMAGE_SUFFIXES, Listing, parts_of
from mmdet_omdet.formats.split_names import differ, role_of

IMAGE_FOLDER = re.compile(
    r'([a-z0-9]+[-_])?((jpeg)?images?|imgs?|leftimg8bit)([-_](png|train|val|test|trainvaltest))?',
    re.IGNORECASE,
)
# These hold pictures with the same names as the photographs.
_MASK_FOLDER = re.compile(r'segmentation(class|object)\w*|(panoptic|stuff)_\w+', re.IGNORECASE)


def key_of(file_name: str) -> str:
    """A file name without what changes between systems: case, accents' form and image suffix."""
    name = file_name.lower()
    if not name.isascii():
        name = unicodedata.normalize('NFC', name)
    stem, _, suffix = name.rpartition('.')
    return stem if suffix in IMAGE_SUFFIXES else name


class ImageIndex:
    """The images below ``root``, by name."""

    def __init__(self, root: Path, listing: Listing) -> None:
        self._root = root
        self._listing = {
            folder: names
            for folder, names in listing.items()
            if not _MASK_FOLDER.fullmatch(os.path.basename(folder))
        }
        self._folder_keys = {folder: [*map(key_of, parts_of(folder))] for folder in self._listing}
        self._files: dict[str, list[tuple[str, str]]] = {}
        for folder, names in self._listing.items():
            for name in names:
                self._files.setdefault(key_of(name), []).append((folder, name))
        self._names_are_unique = len(self._files) == sum(map(len, self._listing.values()))
        self._by_parent: dict[str, dict[str, list[tuple[str, str]]]] = {}

    def find(
        self, names: Sequence[str], near: str, role: str | None, is_fenced: bool
    ) -> list[str | None]:
        """The file of each name, for annotations in the folder ``near`` of a split of ``role``.

        Where names repeat between folders, a missing image must not be replaced by its namesake.
        So folders that a name spells out come first, then those of its own split, then the nearest.
        Annotations within a split's own folder (``is_fenced``) never take another split's images.
        """
        parts = [
            parts_of(name) or [''] if '/' in name or '\\' in name else [name.strip()]
            for name in names
        ]
        options = [self._in_named_folder(path) if len(path) > 1 else [] for path in parts]
        folders_count = any(options)
        loose = [
            i
            for i, path in enumerate(parts)
            if not options[i]
            and not (folders_count and len(path) > 1 and not PureWindowsPath(names[i]).anchor)
        ]
        for i in loose:
            options[i] = self._files.get(key_of(parts[i][-1]), [])
        ranks = self._rank_folders(near, role)
        for i in loose if is_fenced else ():
            options[i] = [file for file in options[i] if ranks[file[0]][0]]
        if self._names_are_unique:
            found = [os.sep.join(files[0]) if files else None for files in options]
        else:
            _keep_usual_folders(options, loose, ranks)
            found = [
                self._best(path, files, ranks) if files else None
                for path, files in zip(parts, options, strict=True)
            ]
        # Names that differ only in folders which are not here cannot all be the one file.
        claims = Counter(found[i] for i in loose if len(parts[i]) > 1)
        for i in loose if claims else ():
            if claims[found[i]] > 1:
                found[i] = None
        return found

    def _in_named_folder(self, path: list[str]) -> list[tuple[str, str]]:
        key, parent = key_of(path[-1]), key_of(path[-2])
        files = self._files.get(key, [])
        if len(files) < 8:
            return [file for file in files if self._folder_keys[file[0]][-1:] == [parent]]
        if key not in self._by_parent:
            groups = self._by_parent[key] = {}
            for file in files:
                groups.setdefault(self._folder_keys[file[0]][-1], []).append(file)
        return self._by_parent[key].get(parent, [])

    def _rank_folders(self, near: str, role: str | None) -> dict[str, tuple[int, ...]]:
        """For each folder: not another split's; nearness; this split's; named like images."""
        here = [*map(key_of, parts_of(near))]
        ranks: dict[str, tuple[int, ...]] = {}
        for folder, keys in self._folder_keys.items():
            inner = keys[len(self._root.parts) - 1 :]
            own = role_of('/'.join(inner))
            ranks[folder] = (
                not differ(role, own),
                _shared(keys, here),
                own == role,
                # labels/batch2 goes with images/batch2.
                _shared(keys[::-1], here[::-1]),
                any(map(IMAGE_FOLDER.fullmatch, inner)),
            )
        return ranks

    def _best(
        self, path: list[str], files: list[tuple[str, str]], ranks: dict[str, tuple[int, ...]]
    ) -> str:
        if len(files) == 1:
            return os.sep.join(files[0])
        written = [key_of(part) for part in path[-2::-1]]
        scored = sorted(
            (
                (
                    _shared(written, self._folder_keys[folder][::-1]),
                    ranks[folder],
                    name == path[-1],
                    name.rpartition('.')[0] == path[-1],
                ),
                folder + os.sep + name,
            )
            for folder, name in files
        )
        (second_score, second), (score, best) = scored[-2:]
        if score == second_score and os.path.realpath(best) != os.path.realpath(second):
            raise UserError(
                f'The image {"/".join(path)} could be {second} or {best}. '
                'Name the right folder with --images, or move one of them away.'
            )
        return best


def _keep_usual_folders(
    options: list[list[tuple[str, str]]], loose: list[int], ranks: dict[str, tuple[int, ...]]
) -> None:
    """Strike out files that lie in a worse place than where this split's images are."""
    places = Counter(
        max(ranks[folder][:4] for folder, _ in options[i]) for i in loose if options[i]
    )
    if places:
        usual = max(places, key=lambda place: (place[0], places[place]))
        for i in loose:
            options[i] = [file for file in options[i] if ranks[file[0]] >= usual]


def _shared(first: list[str], second: list[str]) -> int:
    """How many leading parts two paths have in common."""
    return len(os.path.commonprefix([first, second]))
