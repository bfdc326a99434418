"""Pair YOLO label files with their images, and sort the pairs into splits."""

import os
import re
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from mmdet_omdet.formats import yolo
from mmdet_omdet.formats.annotations import Annotations, ImageEntry, Layout, listed
from mmdet_omdet.formats.folders import IMAGE, Listing, is_within, kind_of, parts_of, paths_in
from mmdet_omdet.formats.image_finder import key_of
from mmdet_omdet.formats.number_rows import first_row
from mmdet_omdet.formats.place import Place
from mmdet_omdet.formats.split_names import in_order, is_split_name
from mmdet_omdet.formats.text_files import MAX_LIST_FILE, read_ends, read_lines
from mmdet_omdet.formats.visdrone import is_visdrone
from mmdet_omdet.formats.yolo_config import NAME_LISTS, YoloConfig, find_config, read_config

Pair = tuple[ImageEntry, str | None]

_NOT_LABELS = re.compile(r'(readme|licen[sc]e|requirements|notes)\b|.*_bbx_gt\.txt', re.IGNORECASE)


def place_of(file: Path, images: Path | None) -> Place:
    """The data set of a YAML file: its own folder or, if that has no labels, where it points."""
    config, place = read_config(file), Place(file.parent, None, images)
    base = os.path.join(file.parent, config.base.replace('\\', '/'))
    written = [entry.replace('\\', '/') for entries in config.splits.values() for entry in entries]
    paths = [Path(os.path.normpath(os.path.join(base, entry))) for entry in written]
    if (paths := [path for path in paths if path.exists()]) and not _label_files(place):
        root = Path(os.path.commonpath([path.parent for path in paths]))
        return Place(root.parent if root.name == 'images' else root, None, images)
    return place


def find(place: Place, config_file: Path | None = None) -> Layout | None:
    labels = _label_files(place)
    if not labels:
        return None
    config = read_config(config_file) if config_file else find_config(place, list(labels))
    pool = _Pool(place, labels, config)
    notes = []
    if config is None:
        notes.append('No data.yaml or classes.txt names the classes, so their numbers do.')
    selectors = _splits_in_config(pool, notes) or _splits_in_lists(pool)
    selectors = selectors or {
        name: partial(pool.in_label_folders, folders)
        for name, folders in place.by_split(list(labels)).items()
    }
    splits = {name: partial(pool.read, selectors[name]) for name in in_order(selectors)}
    return Layout('yolo', sorted(labels), {**splits}, notes=notes)


def _label_files(place: Place) -> Listing:
    labels = {}
    for folder, names in place.files('txt').items():
        names = [name for name in names if _may_be_label(name)]
        row = first_row(folder, names)
        is_named = 'labels' in Path(os.path.relpath(folder, place.root.parent)).parts
        if names and not is_visdrone(row) and (row or is_named):
            labels[folder] = names
    return labels


def _may_be_label(name: str) -> bool:
    return not (name.lower() in NAME_LISTS or _NOT_LABELS.match(name) or is_split_name(name[:-4]))


class _Pool:
    """Every image of the data set with its label file. A split is a selection from these."""

    def __init__(self, place: Place, labels: Listing, config: YoloConfig | None) -> None:
        self.place = place
        self.labels = labels
        self.config = config

    @cached_property
    def _by_folder(self) -> dict[str, list[Pair]]:
        pairs: dict[str, list[Pair]] = {}
        for folder, names in sorted(self.labels.items()):
            entries = [ImageEntry(name[:-4]) for name in names]
            self.place.locate(entries, folder, self.place.split_of(folder))
            pairs[folder] = list(zip(entries, paths_in({folder: names}), strict=True))
        return pairs

    @cached_property
    def _label_of(self) -> dict[str | None, str | None]:
        return {entry.path: label for pairs in self._by_folder.values() for entry, label in pairs}

    @cached_property
    def _image_folders(self) -> dict[str, set[str]]:
        """For each folder of labels, the folders of its images."""
        return {
            folder: {entry.path.rpartition(os.sep)[0] for entry, _ in pairs if entry.path}
            for folder, pairs in self._by_folder.items()
        }

    @cached_property
    def _names(self) -> dict[int, str]:
        if self.config:
            return self.config.names
        table, _ = yolo.read_rows(paths_in(self.labels), None)
        return {int(number): f'{number:.0f}' for number in np.unique(table[:, 0])}

    def in_label_folders(self, folders: list[str]) -> list[Pair]:
        pairs = [pair for folder in folders for pair in self._by_folder[folder]]
        homes = {home for folder in folders for home in self._image_folders[folder]}
        # Beside other people's images, or those of other splits, no label need not mean no object.
        others = {h for f, hs in self._image_folders.items() if f not in folders for h in hs}
        if self.place.file is None:
            for home in sorted(homes - others):
                names = [name for name in sorted(os.listdir(home)) if kind_of(name) == IMAGE]
                paths = paths_in({home: [name for name in names if name[0] != '.']})
                pairs += [(ImageEntry(p, p), None) for p in paths if p not in self._label_of]
        return pairs

    def in_sources(self, sources: list[str]) -> list[Pair]:
        """The images in the given folders and list files."""
        pairs = [
            pair
            for source in sources
            for pair in (self._in_folder if os.path.isdir(source) else self._in_list)(source)
        ]
        return list({entry.path or entry.name: (entry, label) for entry, label in pairs}.values())

    def _in_folder(self, folder: str) -> list[Pair]:
        listing = {f: n for f, n in self.place.files(IMAGE).items() if is_within(f, folder)}
        pairs = [(ImageEntry(path, path), self._label_of.get(path)) for path in paths_in(listing)]
        for labels, homes in self._image_folders.items():
            if homes & listing.keys():
                pairs += [pair for pair in self._by_folder[labels] if pair[0].path is None]
        return pairs

    def _in_list(self, file: str) -> list[Pair]:
        entries = [ImageEntry(line.strip(',;"')) for _, line in read_lines(file, MAX_LIST_FILE)]
        self.place.locate(entries, os.path.dirname(file), self.place.split_of(file))
        lone = {
            key_of(entry.name): label
            for pairs in self._by_folder.values()
            for entry, label in pairs
            if entry.path is None
        }
        return [
            (entry, self._label_of.get(entry.path))
            if entry.path
            else (entry, lone.get(key_of(''.join(parts_of(entry.name)[-1:]))))
            for entry in entries
        ]

    def read(self, select: Callable[[], list[Pair]]) -> Annotations:
        pairs = sorted(select(), key=lambda pair: pair[0].path or pair[0].name)
        annotations = yolo.read(pairs, self.config, self._names)
        if bare := [os.path.basename(e.path) for e, label in pairs if e.path and not label]:
            what = 'Images without a label file, taken to have no objects'
            annotations.problems.append(listed(what, bare))
        return annotations


def _splits_in_config(pool: _Pool, notes: list[str]) -> dict[str, Callable[[], list[Pair]]]:
    """The splits of data.yaml, if it describes this folder and its training images are here."""
    config, place = pool.config, pool.place
    if config is None or place.file:
        return {}
    if config.file.parent in place.root.parents and not config.base:
        return {}
    folders = {*place.files(IMAGE)} if place.images is None else set()
    folders |= {str(up) for f in folders for up in Path(f).parents if up.is_relative_to(place.root)}
    lists = {f: [n for n in ns if f not in pool.labels] for f, ns in place.files('txt').items()}
    known = [*folders, *paths_in(lists)]
    found = {
        name: [_resolve(entry, known, place.root) for entry in entries]
        for name, entries in config.splits.items()
    }
    sources = {name: [*filter(None, paths)] for name, paths in found.items() if any(paths)}
    if 'train' not in sources:
        return {}
    absent = [
        entry
        for name, paths in found.items()
        for entry, path in zip(config.splits[name], paths, strict=True)
        if path is None
    ]
    if absent:
        notes.append(listed(f'Paths in {config.file.name} that are not here', absent))
    return {name: partial(pool.in_sources, paths) for name, paths in sources.items()}


def _resolve(written: str, known: list[str], root: Path) -> str | None:
    """The folder or list whose whole path within the root is the longest end of the written one."""
    parts = [part.lower() for part in parts_of(written)]
    inner = {path: [part.lower() for part in Path(path).relative_to(root).parts] for path in known}
    ends = [path for path, own in inner.items() if own and parts[-len(own) :] == own]
    if ends:
        return max(ends, key=lambda path: len(inner[path]))
    # Or the YAML file lies above the folder that its `path` named.
    within = [path for path, own in inner.items() if own[-len(parts) :] == parts]
    return within[0] if len(within) == 1 else None


def _splits_in_lists(pool: _Pool) -> dict[str, Callable[[], list[Pair]]]:
    """Darknet's train.txt and valid.txt."""
    lists: dict[str, list[str]] = {}
    for folder, names in pool.place.files('txt').items():
        for name in names:
            if is_split_name(name[:-4]):
                path = os.path.join(folder, name)
                start = read_ends(path, 4096).decode(errors='replace').splitlines()[:1]
                if start and kind_of(start[0].strip(',;" \t')) == IMAGE:
                    lists.setdefault(name[:-4].lower(), []).append(path)
    return {name: partial(pool.in_sources, files) for name, files in lists.items()}
