"""The path that the user gave: the files in it, and where its images may be."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

from mmdet_omdet.formats.annotations import Annotations, ImageEntry, Layout
from mmdet_omdet.formats.folders import IMAGE, Listing, kind_of, list_tree, paths_in
from mmdet_omdet.formats.readers.image_finder import IMAGE_FOLDER, ImageIndex
from mmdet_omdet.formats.split_names import WHOLE, in_order, is_split_name, role_of, split_in

LEVELS_UP = 3
# Programs, their output with copies of the images and labels, and the millions of images without
# labels that come with SODA10M and COCO.
SKIPPED_FOLDERS = ('__MACOSX', 'site-packages', 'runs', 'work_dirs', 'unlabeled', 'unlabeled2017')

ANNOTATION_FOLDER = re.compile(r'annotations?|label(s|txt)?|anns?|wider_face_split', re.IGNORECASE)


class Place:
    """A folder, or one file in ``root``, in which the readers look for their formats.

    Attributes:
        distant: Images that were found so far off that they may be another data set's namesakes.
    """

    def __init__(self, root: Path, file: Path | None = None, images: Path | None = None) -> None:
        self.root = root
        self.file = file
        self.images = images
        self.distant: set[str] = set()

    @cached_property
    def _tree(self) -> dict[str, Listing]:
        return list_tree([self.root], SKIPPED_FOLDERS)

    def files(self, kind: str) -> Listing:
        """The files of one kind: a suffix such as 'json', or ``IMAGE``."""
        if self.file is None:
            return self._tree.get(kind, {})
        return {str(self.root): [self.file.name]} if kind_of(self.file.name) == kind else {}

    def split_files(self, kind: str) -> list[str]:
        """The files that may each cover a split. A folder with hundreds has one per image."""
        return paths_in({f: names for f, names in self.files(kind).items() if len(names) <= 200})

    def upwards(self) -> list[Path]:
        """The root and the folders above it, where the rest of its data set may lie."""
        return [self.root, *list(self.root.parents)[:LEVELS_UP]]

    def split_of(self, path: str) -> str | None:
        """The split that a file or folder belongs to by its name, or that of a folder above it."""
        outer = [self.root.name] if is_split_name(self.root.name) else []
        if ANNOTATION_FOLDER.fullmatch(self.root.name) and is_split_name(self.root.parent.name):
            outer = [self.root.parent.name]
        return split_in('/'.join([*outer, os.path.relpath(path, self.root)]))

    def by_split(self, paths: Sequence[str]) -> dict[str, list[str]]:
        """Group files or folders by the split in their names."""
        groups: dict[str, list[str]] = {}
        for path in sorted(paths):
            groups.setdefault(self.split_of(path) or 'other', []).append(path)
        if list(groups) == ['other']:
            return {WHOLE: groups['other']}
        return {name: groups[name] for name in in_order(groups)}

    def layout_of_files(
        self, format: str, paths: list[str], read: Callable[[list[str]], Annotations]
    ) -> Layout | None:
        """The layout of a format whose files each cover a split, which their names tell."""

        def read_split(name: str, files: list[str]) -> Annotations:
            annotations = read(files)
            self.locate(annotations.images, os.path.dirname(files[0]), name)
            return annotations

        splits = {n: partial(read_split, n, files) for n, files in self.by_split(paths).items()}
        return Layout(format, paths, {**splits}) if paths else None

    def locate(self, entries: Sequence[ImageEntry], near: str, split: str | None) -> None:
        """Set the path of each image of annotations that lie in the folder ``near``."""
        names = list(dict.fromkeys(entry.name for entry in entries))
        best: list[str | None] = [None] * len(names)
        climbed = 0
        for level, scope in enumerate(self._scopes):
            found = scope().find(names, near, role_of(split or ''), bool(self.split_of(near)))
            if found.count(None) < best.count(None):
                best, climbed = found, level
            if 2 * best.count(None) <= len(names):
                break
        if sum(not _is_part(folder.name) for folder in self.upwards()[:climbed]) > 1:
            self.distant.update(filter(None, best))
        path_of = dict(zip(names, best, strict=True))
        for entry in entries:
            entry.path = path_of[entry.name] or self._as_written(entry.name, near)

    def read(self, reader: Callable[[], Annotations]) -> Annotations:
        """What ``reader`` gives, with a word on its ``distant`` images."""
        annotations = reader()
        if distant := self.distant.intersection(entry.path for entry in annotations.images):
            annotations.problems.append(
                f'The images are taken from {os.path.dirname(min(distant))}, '
                'far from the annotations. If those are others, give the right ones with --images.'
            )
        return annotations

    def _as_written(self, name: str, near: str) -> str | None:
        path = os.path.normpath(os.path.join(near, name.replace('\\', '/')))
        return path if self.images is None and os.path.isfile(path) else None

    @cached_property
    def _scopes(self) -> list[Callable[[], ImageIndex]]:
        """The places to look for images, nearest first. Each is listed when first needed."""
        if self.images:
            return [cache(partial(_index, self.images, [self.images]))]
        scopes = [lambda: ImageIndex(self.root, self._tree.get(IMAGE, {}))]
        scopes += [partial(_beside, folder) for folder in self.upwards()[:LEVELS_UP]]
        return [cache(scope) for scope in scopes]


def _is_part(name: str) -> bool:
    return bool(ANNOTATION_FOLDER.fullmatch(name)) or is_split_name(name)


def _index(root: Path, folders: list[Path]) -> ImageIndex:
    return ImageIndex(root, list_tree(folders, SKIPPED_FOLDERS).get(IMAGE, {}))


def _beside(folder: Path) -> ImageIndex:
    """The images next to a folder.

    Its neighbours may be other data sets, whose images have the same names. So unless it is
    plainly a data set's folder of annotations, only neighbours named like images are searched.
    """
    parent = folder.parent
    if ANNOTATION_FOLDER.fullmatch(folder.name):
        return _index(parent, [parent])
    # LVIS comes without images, and is kept beside COCO.
    also = 'coco' if 'lvis' in folder.name.lower() else None
    neighbours = [
        path
        for path in sorted(parent.glob('*'))
        if IMAGE_FOLDER.fullmatch(path.name) or is_split_name(path.name) or path.name == also
    ]
    return _index(
        parent, [path for path in neighbours if os.path.isdir(path) and os.access(path, os.R_OK)]
    )
