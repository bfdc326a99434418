"""Find a YOLO data set's label files and its splits."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mmdet_omdet.formats.annotations import Annotations, Layout, listed
from mmdet_omdet.formats.folders import (
    IMAGE,
    Listing,
    kind_of,
    parts_of,
    paths_in,
)
from mmdet_omdet.formats.readers.image_finder import key_of
from mmdet_omdet.formats.readers.number_rows import first_row
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.readers.visdrone import is_visdrone
from mmdet_omdet.formats.readers.yolo import LARGEST_FRACTION
from mmdet_omdet.formats.readers.yolo_config import NAME_LISTS, find_config, read_config
from mmdet_omdet.formats.readers.yolo_pool import Pair, Pool
from mmdet_omdet.formats.split_names import in_order, is_split_name, role_of
from mmdet_omdet.formats.text_files import read_ends

_Selectors = dict[str, Callable[[], list[Pair]]]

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
    pool = Pool(place, labels, config)
    notes = []
    if config is None:
        notes.append('No data.yaml or classes.txt names the classes, so their numbers do.')
    by_name: _Selectors = {
        name: partial(pool.in_label_folders, folders)
        for name, folders in place.by_split(list(labels)).items()
    }
    selectors = _splits_in_config(pool, by_name, notes) or _splits_in_lists(pool) or by_name
    names = in_order(selectors)

    def read(name: str) -> Annotations:
        pairs = {
            split: select() for split, select in selectors.items() if name in (split, names[0])
        }
        annotations = pool.read(pairs[name])
        if name == names[0]:
            used = {label for split in pairs.values() for _, label in split}
            if unused := [os.path.basename(p) for p in paths_in(labels) if p not in used]:
                annotations.problems.append(listed('Label files in no split, not used', unused))
        return annotations

    return Layout('yolo', sorted(labels), {n: partial(read, n) for n in names}, notes=notes)


def _label_files(place: Place) -> Listing:
    labels = {}
    for folder, names in place.files('txt').items():
        names = [name for name in names if _may_be_label(folder, name)]
        row = first_row(folder, names)
        is_named = 'labels' in Path(os.path.relpath(folder, place.root.parent)).parts
        if names and not is_visdrone(row) and (is_named or _are_labels(place, names, row)):
            labels[folder] = names
    return labels


def _are_labels(place: Place, names: list[str], row: list[float] | None) -> bool:
    """Rows in pixels are faulty labels if named as images are, and else such as VOC's results."""
    if row is None or max(row[1:5]) <= LARGEST_FRACTION or place.file or place.images:
        return row is not None
    stems = {key_of(name[:-4]) for name in names}
    return any(key_of(image) in stems for own in place.files(IMAGE).values() for image in own)


def _may_be_label(folder: str, name: str) -> bool:
    if is_split_name(name[:-4]):  # train2017.txt is a list of images, or the labels of one
        return bool(first_row(folder, [name]))
    return not (name.lower() in NAME_LISTS or _NOT_LABELS.match(name))


def _splits_in_config(pool: Pool, by_name: _Selectors, notes: list[str]) -> _Selectors:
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
    selectors: _Selectors = {n: partial(pool.in_sources, paths) for n, paths in sources.items()}
    # Where the file says `valid` and the folder is `val`, or the other way round.
    for name in found.keys() - sources.keys():
        if same := next((n for n in by_name if role_of(n) == role_of(name)), None):
            selectors[name] = by_name[same]
    absent = [
        entry
        for name, paths in found.items()
        for entry, path in zip(config.splits[name], paths, strict=True)
        if path is None
    ]
    if absent:
        notes.append(listed(f'Paths in {config.file.name} that are not here', absent))
    return selectors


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


def _splits_in_lists(pool: Pool) -> _Selectors:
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
