"""VGPhraseCut as a federated detection set: the classes are its phrases' category names."""

import re
from pathlib import Path

import msgspec

from mmdet_omdet.formats.annotations import (
    Annotations,
    Collector,
    ImageEntry,
    Layout,
    corners,
    tidy,
)
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.text_files import read_json

_REFER = re.compile(r'refer_(train|val|test)\.json')


class _Structure(msgspec.Struct):
    name: str
    type: str = ''

    def __post_init__(self) -> None:
        self.name = tidy(self.name)


class _Task(msgspec.Struct):
    image_id: int
    instance_boxes: list[tuple[float, float, float, float]]
    phrase_structure: _Structure


def find(place: Place) -> Layout | None:
    paths = [path for path in place.split_files('json') if _REFER.fullmatch(Path(path).name)]
    if place.file and place.file.name == 'refer_miniv.json':
        paths = [str(place.file)]
    return place.layout_of_files('phrasecut', paths, _read)


def _read(paths: list[str]) -> Annotations:
    by_image: dict[int, list[_Task]] = {}
    for path in paths:
        for task in read_json(path, list[_Task]):
            if task.phrase_structure.name:
                by_image.setdefault(task.image_id, []).append(task)
    classes = sorted({task.phrase_structure.name for own in by_image.values() for task in own})
    label_of = {name: label for label, name in enumerate(classes)}
    collector = Collector()
    for id, tasks in sorted(by_image.items()):
        structures = [task.phrase_structure for task in tasks]
        # Where the name alone was not enough to pick the region, the image has more of its kind.
        complete = {structure.name for structure in structures if structure.type == 'name'}
        partly = sorted({label_of[s.name] for s in structures if s.name not in complete})
        collector.images.append(ImageEntry(f'{id}.jpg', negatives=(), not_exhaustive=tuple(partly)))
        objects = ((t.phrase_structure.name, box) for t in tasks for box in t.instance_boxes)
        for name, box in dict.fromkeys(objects):
            collector.add_box(corners(box), name)
    return collector.finish(classes)
