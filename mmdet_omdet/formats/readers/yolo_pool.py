"""Pair YOLO label files with their images."""

import os
from functools import cached_property

import numpy as np

from mmdet_omdet.formats.annotations import Annotations, ImageEntry, listed
from mmdet_omdet.formats.folders import (
    IMAGE,
    Listing,
    images_in,
    is_within,
    parts_of,
    paths_in,
)
from mmdet_omdet.formats.readers import yolo
from mmdet_omdet.formats.readers.image_finder import key_of
from mmdet_omdet.formats.readers.pairing import pair_folders
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.readers.yolo_config import YoloConfig
from mmdet_omdet.formats.readers.yolo_keypoints import seem_keypoints
from mmdet_omdet.formats.text_files import MAX_LIST_FILE, read_lines

Pair = tuple[ImageEntry, str | None]


class Pool:
    """Every image of the data set with its label file. A split is a selection from these."""

    def __init__(self, place: Place, labels: Listing, config: YoloConfig | None) -> None:
        self.place = place
        self.labels = labels
        self.config = config

    @cached_property
    def _by_folder(self) -> dict[str, list[Pair]]:
        entries = {f: [ImageEntry(name[:-4]) for name in names] for f, names in self.labels.items()}
        pairs: dict[str, list[Pair]] = {folder: [] for folder in self.labels}
        for folder in pair_folders(self.place, entries):
            pairs[folder] += zip(
                entries[folder], paths_in({folder: self.labels[folder]}), strict=True
            )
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
    def _has_keypoints(self) -> bool:
        if self.config and self.config.has_keypoints:
            return True
        folders = [folder for folder, pairs in self._by_folder.items() if pairs]
        return seem_keypoints(paths_in({folder: self.labels[folder] for folder in folders}))

    @cached_property
    def _names(self) -> dict[int, str]:
        if self.config:
            return self.config.names
        table, _ = yolo.read_rows(paths_in(self.labels), None, self._has_keypoints)
        return {int(number): f'{number:.0f}' for number in np.unique(table[:, 0])}

    def in_label_folders(self, folders: list[str]) -> list[Pair]:
        pairs = [pair for folder in folders for pair in self._by_folder[folder]]
        homes = {home for folder in folders for home in self._image_folders[folder]}
        # Beside other people's images, or those of other splits, no label need not mean no object.
        others = {h for f, hs in self._image_folders.items() if f not in folders for h in hs}
        if self.place.file is None:
            for home in sorted(homes - others):
                paths = paths_in({home: images_in(home)})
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

    def read(self, pairs: list[Pair]) -> Annotations:
        pairs = sorted(pairs, key=lambda pair: pair[0].path or pair[0].name)
        annotations = yolo.read(pairs, self.config, self._names, self._has_keypoints)
        if bare := [os.path.basename(e.path) for e, label in pairs if e.path and not label]:
            what = 'Images without a label file, taken to have no objects'
            annotations.problems.append(listed(what, bare))
        return annotations
