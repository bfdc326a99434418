"""Pascal VOC: an XML file per image, and perhaps lists of each split's images."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from mmdet_omdet.formats.annotations import Annotations, ImageEntry, Layout, listed
from mmdet_omdet.formats.folders import Listing, is_within, parts_of, paths_in
from mmdet_omdet.formats.readers.image_finder import key_of
from mmdet_omdet.formats.readers.pairing import pair_folders
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.readers.voc_xml import Page, read_pages
from mmdet_omdet.formats.split_names import in_order, is_split_name, role_of
from mmdet_omdet.formats.text_files import MAX_LIST_FILE, read_ends, read_lines

_ROOT_TAG = re.compile(rb'<(\w+:)?annotation[\s>]', re.IGNORECASE)
_CLASS_LIST = re.compile(rb'.+[ \t](-1|0|1)\s*\n')


@dataclass
class _Pages:
    """Every XML file by folder and name. All are read, as no other file lists the classes."""

    by_folder: dict[str, dict[str, Page]]
    classes: list[str]


def home_of_list(file: Path) -> Path | None:
    """The data set's folder, if the file is one of the lists in its ``ImageSets``."""
    folders = (folder for folder in list(file.parents)[:2] if folder.name.lower() == 'imagesets')
    return next((folder.parent for folder in folders if file.suffix.lower() == '.txt'), None)


def find(place: Place, only_list: Path | None = None) -> Layout | None:
    listing = {
        folder: names
        for folder, names in place.files('xml').items()
        if place.file or any(_is_voc(f'{folder}/{name}') for name in names[:5] + names[-5:])
    }
    if not listing:
        return None
    pages = cache(partial(_read_all, listing))
    lists = {only_list.stem: [only_list]} if only_list else _find_lists(place, listing)

    def read_folders(folders: list[str]) -> Annotations:
        return _collect(place, {f: pages().by_folder[f] for f in folders}, pages().classes)

    def read_lists(split: str) -> Annotations:
        chosen, problems = _select_split(pages(), lists[split], role_of(split) == 'test')
        annotations = _collect(place, chosen, pages().classes)
        annotations.problems += problems
        if split == next(iter(lists)) and not only_list:
            unused = _unlisted(place, pages(), [file for files in lists.values() for file in files])
            if unused:
                annotations.problems.append(listed('XML files in no split, not used', unused))
        return annotations

    if not lists:
        groups = place.by_split(list(listing))
        splits = {name: partial(read_folders, folders) for name, folders in groups.items()}
        return Layout('voc', sorted(listing), {**splits})
    is_official = any('VOC2007' in file.parts for file in lists.get('test', ()))
    return Layout(
        'voc',
        sorted(listing),
        {name: partial(read_lists, name) for name in lists},
        protocol=('trainval', 'test') if is_official else None,
        notes=['As is usual for VOC, trainval is trained on and test held out.'] * is_official,
    )


def _is_voc(path: str) -> bool:
    return _ROOT_TAG.search(read_ends(path, 2048).replace(b'\0', b'')) is not None


def _find_lists(place: Place, listing: Listing) -> dict[str, list[Path]]:
    """The lists of each split. VOCdevkit has one for each year."""
    lists: dict[str, list[Path]] = {}
    for folder, names in place.files('txt').items():
        parts = [part.lower() for part in Path(folder).parts]
        is_usual = parts[-1:] == ['imagesets'] or parts[-2:] == ['imagesets', 'main']
        if not is_usual and not any(is_within(xml_folder, folder) for xml_folder in listing):
            continue
        for name in names:
            if is_split_name(name[:-4]) and not _is_class_list(folder, name):
                lists.setdefault(name[:-4].lower(), []).append(Path(folder, name))
    return {name: sorted(lists[name]) for name in in_order(lists)}


def _is_class_list(folder: str, name: str) -> bool:
    """CLASS_SPLIT.txt flags each image with -1, 0 or 1, and VOC has a class named train."""
    return '_' in name and bool(_CLASS_LIST.match(read_ends(f'{folder}/{name}', 1024) + b'\n'))


def _read_all(listing: Listing) -> _Pages:
    read = iter(read_pages(paths_in(listing)))
    by_folder = {f: {name[:-4]: next(read) for name in listing[f]} for f in sorted(listing)}
    names = {name for pages in by_folder.values() for page in pages.values() for name in page.names}
    return _Pages(by_folder, sorted(names))


def _select_split(
    pages: _Pages, lists: list[Path], is_test: bool
) -> tuple[dict[str, dict[str, Page]], list[str]]:
    """The pages of one split by folder, and its problems."""
    chosen: dict[str, dict[str, Page]] = {}
    absent, problems = [], []
    for file in lists:
        own, lacking = _select(pages, [file])
        # VOC2012's test labels are withheld. The few files that come with it have only persons.
        if is_test and len(lacking) > 4 * sum(map(len, own.values())):
            problems.append(f'{file} is not used, as most of its images have no XML.')
            continue
        absent += lacking
        for folder, by_stem in own.items():
            chosen.setdefault(folder, {}).update(by_stem)
    if absent:
        problems.append(listed('Listed images without XML, left out', absent))
    return chosen, problems


def _unlisted(place: Place, pages: _Pages, lists: list[Path]) -> list[str]:
    """The XML files in no list, neither of detection nor of VOC's other tasks."""

    def outside(files: list[Path]) -> list[str]:
        named, _ = _select(pages, files)
        stems = pages.by_folder.items()
        return [f'{stem}.xml' for f, own in stems for stem in own if stem not in named.get(f, ())]

    others = [
        Path(folder, name)
        for folder, names in place.files('txt').items()
        if Path(folder).parent.name.lower() == 'imagesets' and Path(folder).name.lower() != 'main'
        for name in names
        if is_split_name(name[:-4])
    ]
    unused = outside(lists)
    return outside(lists + others) if unused and others else unused


def _select(pages: _Pages, lists: list[Path]) -> tuple[dict[str, dict[str, Page]], list[str]]:
    """The pages that the lists name, by folder, and the names that have none."""
    chosen: dict[str, dict[str, Page]] = {}
    absent = []
    for file in lists:
        home = str(home_of_list(file) or file.parent)
        folders = [folder for folder in pages.by_folder if is_within(folder, home)]
        known: dict[str, list[tuple[str, str]]] = {}
        for folder in folders or pages.by_folder:
            for stem in pages.by_folder[folder]:
                known.setdefault(key_of(stem), []).append((folder, stem))
        for _, line in read_lines(file, MAX_LIST_FILE):
            matches = known.get(key_of(line), [])
            if len(matches) != 1:
                matches, is_member = _match_loosely(line, known)
                if not is_member:
                    continue
            if not matches:
                absent.append(line)
            for folder, stem in matches:
                chosen.setdefault(folder, {})[stem] = pages.by_folder[folder][stem]
    return chosen, absent


def _match_loosely(
    line: str, known: dict[str, list[tuple[str, str]]]
) -> tuple[list[tuple[str, str]], bool]:
    """For a line that is a path, or that ends in the flag of a class's list (-1: not in it)."""
    line = line.strip(',;"')
    for text in (line, line.rsplit(maxsplit=1)[0] if line else ''):
        *folders, name = parts_of(text) or ['']
        if matches := known.get(key_of(name.removesuffix('.xml'))):
            named = [match for match in matches if [os.path.basename(match[0])] == folders[-1:]]
            return named or matches, text == line or not line.endswith('-1')
    return [], bool(line)


def _collect(
    place: Place, by_folder: dict[str, dict[str, Page]], classes: list[str]
) -> Annotations:
    entries: list[ImageEntry] = []
    pages: list[Page] = []
    found = {
        folder: [_entry(stem, by_stem[stem]) for stem in sorted(by_stem)]
        for folder, by_stem in by_folder.items()
    }
    chosen = pair_folders(place, found)
    unused = sorted(found.keys() - chosen)
    for folder in chosen:
        own = [by_folder[folder][stem] for stem in sorted(by_folder[folder])]
        _locate_by_filename(place, folder, found[folder], own)
        entries += found[folder]
        pages += own
    rows = np.frombuffer(b''.join(page.rows for page in pages)).reshape(-1, 5)
    label_of = {name: label for label, name in enumerate(classes)}
    owners = np.repeat(np.arange(len(pages)), [len(page.names) for page in pages])
    return Annotations(
        tuple(classes),
        entries,
        owners,
        rows[:, :4] - np.array([page.origin for page in pages])[owners, None],
        np.array([label_of[name] for page in pages for name in page.names], np.int64),
        ignored=rows[:, 4] > 0,
        problems=[listed('Second copies of the labels, not used', unused)] if unused else [],
    )


def _entry(stem: str, page: Page) -> ImageEntry:
    # The suffix in `filename` tells a.jpg from a.png.
    name = page.filename if page.filename.rpartition('.')[0] == stem else stem
    return ImageEntry(name, None, page.width, page.height)


def _locate_by_filename(
    place: Place, folder: str, entries: list[ImageEntry], pages: list[Page]
) -> None:
    """Where no image nearby is named as the XML file is, try its often stale ``filename``."""
    lost = [
        (entry, ImageEntry(page.filename))
        for entry, page in zip(entries, pages, strict=True)
        if not entry.path or entry.path in place.distant
        if page.filename not in ('', entry.name)
    ]
    if lost:
        place.locate([named for _, named in lost], folder, place.split_of(folder))
        claims = Counter([entry.path for entry in entries] + [named.path for _, named in lost])
        for entry, named in lost:
            is_better = not entry.path or named.path not in place.distant
            if named.path and claims[named.path] == 1 and is_better:
                entry.path = named.path
