"""COCO JSON, and its dialects: LVIS, Objects365, Roboflow's export and MDETR's grounding."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import Annotations, ImageEntry, listed, tidy
from mmdet_omdet.formats.readers.captions import Mentions, phrase_at
from mmdet_omdet.formats.readers.coco_objects import CocoObject, Id, column, crowds, read_corners
from mmdet_omdet.formats.text_files import read_json


class Category(msgspec.Struct):
    id: Id
    name: str | int
    supercategory: Id | None = None
    frequency: str | None = None
    keypoints: Any = None

    @property
    def title(self) -> str:
        return tidy(str(self.name)) or str(self.id)


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    coco_url: str | None = None
    width: float | None = None
    height: float | None = None
    neg_category_ids: tuple[Id, ...] | None = None
    not_exhaustive_category_ids: tuple[Id, ...] | None = None
    caption: str | None = None


class _Categories(msgspec.Struct):
    categories: list[Category] = []


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[CocoObject] | None = None
    categories: list[Category] = []


def read_classes(path: str) -> set[str]:
    """The class names of a file, at the cost of skimming it."""
    return _class_names(read_json(path, _Categories).categories)


def read(path: str, shared_classes: Iterable[str] = ()) -> Annotations:
    """One file. Its classes are sorted by name, and include ``shared_classes``."""
    file = read_json(path, _File)
    position = _by_id(path, 'image', [(image.id, i) for i, image in enumerate(file.images)])
    entries = [_entry(path, image) for image in file.images]
    objects = file.annotations or []
    if bags := {item.id for item in _keypoint_bags(file.categories)}:
        objects = [item for item in objects if item.category_id not in bags]
    owners = _look_up(position, map(attrgetter('image_id'), objects))
    problems = []
    if (owners < 0).any():
        strays = [f'id {objects[i].image_id}' for i in np.flatnonzero(owners < 0)]
        what = 'Boxes of images that the file does not list, left out'
        problems.append(listed(what, strays, len(strays)))
        objects = [item for item, owner in zip(objects, owners, strict=True) if owner >= 0]
        owners = owners[owners >= 0]

    mentions = None
    if any(image.caption for image in file.images) and any(o.tokens_positive for o in objects):
        for entry, image in zip(entries, file.images, strict=True):
            entry.caption = image.caption or ''
        objects, owners, classes, labels, mentions = _label_by_phrase(entries, objects, owners)
    else:
        classes, labels = _label_by_category(path, file, entries, objects, shared_classes)

    areas = column(objects, 'area')
    corners, doubts = read_corners(path, objects, areas, entries, owners)
    return Annotations(
        classes,
        entries,
        owners,
        corners,
        labels,
        ignored=column(objects, 'ignore') > 0,
        crowd=crowds(objects),
        areas=areas,
        mentions=mentions,
        problems=problems + doubts,
        frequency={item.title: item.frequency for item in file.categories if item.frequency},
    )


def _entry(path: str, image: _Image) -> ImageEntry:
    name = image.file_name
    # LVIS v1 has no file names, and those of v0.5 are from COCO 2014.
    if image.coco_url and (not name or image.neg_category_ids is not None):
        name = '/'.join(image.coco_url.split('/')[-2:])
    if not name:
        raise UserError(f'{path}: the image with id {image.id} has no file_name. Add it.')
    return ImageEntry(name, None, image.width or 0, image.height or 0)


def _by_id(path: str, what: str, pairs: Sequence[tuple[Id, int]]) -> dict[Id | None, int]:
    """A table in which an id is found both as a number and as a string."""
    table: dict[Id | None, int] = {}
    for id, value in pairs:
        if table.setdefault(id, value) != value:
            raise UserError(
                f'{path}: more than one {what} has the id {id}, so their boxes cannot be told '
                'apart. Give each its own id.'
            )
    for id, value in pairs:
        is_digits = isinstance(id, str) and id.isdecimal() and len(id) < 20
        table.setdefault(int(id) if is_digits else str(id), value)
    return table


def _look_up(table: dict[Id | None, int], ids: Iterable[Id | None]) -> np.ndarray:
    return np.array([table.get(id, -1) for id in ids], np.int64)


def _keypoint_bags(categories: list[Category]) -> list[Category]:
    """Beside its boxes, Label Studio puts all keypoints of an image into one false object."""
    bags = [c for c in categories if c.keypoints and c.name == c.supercategory == 'default']
    return bags if len(bags) < len(categories) else []


def _class_names(categories: list[Category]) -> set[str]:
    """Without the entries that are no class: Roboflow's common parent, and the background."""
    parents, bags = {item.supercategory for item in categories}, _keypoint_bags(categories)
    return {
        item.title
        for item in categories
        if not (item.supercategory == 'none' and item.name in parents)
        and item.title not in ('_background_', '__background__')
        and item not in bags
    }


def _label_by_category(
    path: str,
    file: _File,
    entries: list[ImageEntry],
    objects: list[CocoObject],
    shared_classes: Iterable[str],
) -> tuple[tuple[str, ...], np.ndarray]:
    titles = sorted({item.title for item in file.categories})
    number_of = {title: i for i, title in enumerate(titles)}
    table = _by_id(path, 'category', [(item.id, number_of[item.title]) for item in file.categories])
    numbers = _look_up(table, map(attrgetter('category_id'), objects))
    if (numbers < 0).any():
        stray = objects[int(numbers.argmin())]
        raise UserError(
            f'{path}: an annotation of image {stray.image_id} has the category_id '
            f'{stray.category_id}, which is not among the categories. Add it there, and give a '
            'file with boxes if this one holds captions.'
        )
    used = {titles[i] for i in np.flatnonzero(np.bincount(numbers))}
    classes = tuple(sorted({*_class_names(file.categories), *shared_classes, *used}))
    label_of = {name: label for label, name in enumerate(classes)}
    labels = [label_of.get(title, -1) for title in titles]
    by_id = {id: labels[number] for id, number in table.items() if labels[number] >= 0}
    for entry, image in zip(entries, file.images, strict=True):
        if image.neg_category_ids is not None:
            entry.negatives = tuple(by_id[id] for id in image.neg_category_ids if id in by_id)
        if partly := image.not_exhaustive_category_ids:
            entry.not_exhaustive = tuple(by_id[id] for id in partly if id in by_id)
    return classes, np.array(labels, np.int64)[numbers]


def _label_by_phrase(
    entries: list[ImageEntry], objects: list[CocoObject], owners: np.ndarray
) -> tuple[list[CocoObject], np.ndarray, tuple[str, ...], np.ndarray, np.ndarray]:
    """The objects that exist and their owners, the phrases, and each one's label and mention."""
    phrases, numbers, mentions = [], [], Mentions()
    for item, owner in zip(objects, owners.tolist(), strict=True):
        caption = entries[owner].caption or ''
        # A box without a span is what the whole caption refers to.
        phrases.append(tidy(phrase_at(caption, item.tokens_positive or ()) or caption))
        numbers.append(mentions.number(owner, item.tokens_positive))
    classes = tuple(sorted(set(phrases)))
    label_of = {phrase: label for label, phrase in enumerate(classes)}
    labels = np.array([label_of[phrase] for phrase in phrases], np.int64)
    # RefDrone marks a phrase that refers to nothing in the image as `empty`.
    absent = np.array([bool(item.empty) for item in objects])
    for owner, label in zip(owners[absent].tolist(), labels[absent].tolist(), strict=True):
        entries[owner].negatives = (*(entries[owner].negatives or ()), label)
    present = [item for item in objects if not item.empty]
    return present, owners[~absent], classes, labels[~absent], np.array(numbers)[~absent]
