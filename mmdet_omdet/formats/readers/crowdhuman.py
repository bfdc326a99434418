"""CrowdHuman's .odgt files: a JSON object per image. The full-body boxes are read."""

import msgspec

from mmdet_omdet.formats.annotations import Annotations, Collector, ImageEntry, Layout, corners
from mmdet_omdet.formats.folders import paths_in
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.text_files import read_json_lines


class _Extra(msgspec.Struct):
    ignore: float | bool | None = False


class _Person(msgspec.Struct):
    tag: str
    fbox: tuple[float, float, float, float]
    extra: _Extra | None = None


class _Line(msgspec.Struct):
    ID: str | int
    gtboxes: list[_Person]


def find(place: Place) -> Layout | None:
    return place.layout_of_files('crowdhuman', paths_in(place.files('odgt')), _read)


def _read(paths: list[str]) -> Annotations:
    collector = Collector()
    for path in paths:
        for _, line in read_json_lines(path, _Line):
            collector.images.append(ImageEntry(f'{line.ID}.jpg'))
            for person in line.gtboxes:
                ignored = bool(person.extra and person.extra.ignore)
                collector.add_box(corners(person.fbox), 'person', ignored, person.tag == 'mask')
    return collector.finish(['person'])
