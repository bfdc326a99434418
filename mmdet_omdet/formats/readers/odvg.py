"""ODVG: JSON Lines with the detection or grounding labels of one image on each line."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import Annotations, Collector, ImageEntry, Layout, tidy
from mmdet_omdet.formats.readers.captions import Span, phrase_at
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.text_files import read_ends, read_json, read_json_lines

_Box = tuple[float, float, float, float]


class _Instance(msgspec.Struct):
    bbox: _Box
    label: int | str | None = None
    category: str | int | None = None


class _Detection(msgspec.Struct):
    instances: list[_Instance] = []


class _Region(msgspec.Struct):
    bbox: list[float | _Box]
    phrase: str | list[str] = ''
    tokens_positive: list[Span] | None = None


class _Grounding(msgspec.Struct):
    caption: str
    regions: list[_Region] = []


class _Line(msgspec.Struct):
    filename: str
    width: float | None = None
    height: float | None = None
    detection: _Detection | None = None
    grounding: _Grounding | None = None


def is_odvg(ends: bytes) -> bool:
    """mmdet's converters give these files the suffix .json."""
    first = ends.partition(b'\n')[0]
    return b'"filename"' in first and (b'"detection"' in first or b'"grounding"' in first)


def find(place: Place) -> Layout | None:
    paths = place.split_files('jsonl') + place.split_files('json')
    paths = [path for path in paths if is_odvg(read_ends(path)) or _is_meant(place, path)]
    return place.layout_of_files('odvg', paths, _read)


def _is_meant(place: Place, path: str) -> bool:
    """Whether a file is read even if its first line is broken, to say what is wrong with it."""
    return path.endswith('.jsonl') and (bool(place.file) or b'"bbox"' in read_ends(path))


def _read(paths: list[str]) -> Annotations:
    collector = Collector()
    classes: set[str] = set()
    for path in paths:
        names = None
        for number, line in read_json_lines(path, _Line):
            where, size = f'{path}, line {number}', (line.width or 0, line.height or 0)
            if line.detection or not line.grounding:
                names = _label_map(Path(path)) if names is None else names
                collector.images.append(ImageEntry(line.filename, None, *size))
                _add_instances(collector, line.detection or _Detection(), names, where)
            if line.grounding:
                caption = line.grounding.caption
                collector.images.append(ImageEntry(line.filename, None, *size, caption=caption))
                _add_regions(collector, line.grounding, where)
        classes.update(map(tidy, (names or {}).values()))
    return collector.finish(sorted(classes))


def _label_map(file: Path) -> dict[str, str]:
    """The label map beside the file: the only one, or the one whose name starts most like it."""
    maps = sorted(file.parent.glob('*label*map*.json'))
    shared = [len(os.path.commonprefix([file.name, other.name])) for other in maps]
    if not maps or shared.count(max(shared)) > 1:
        return {}
    return read_json(str(maps[shared.index(max(shared))]), dict[str, str])


def _add_instances(
    collector: Collector, detection: _Detection, names: dict[str, str], where: str
) -> None:
    for instance in detection.instances:
        name = names.get(str(instance.label)) if instance.category is None else instance.category
        if name is None or not str(name).strip():
            raise UserError(
                f'{where}: the label {instance.label} has no name. '
                'Put its label_map.json beside the file.'
            )
        collector.add_box(instance.bbox, str(name))


def _add_regions(collector: Collector, grounding: _Grounding, where: str) -> None:
    mentions: dict[tuple[str, tuple[Span, ...]], int] = {}
    for region in grounding.regions:
        spans = tuple(region.tokens_positive or ())
        phrase = region.phrase if isinstance(region.phrase, str) else ' '.join(region.phrase)
        phrase = phrase.strip() or phrase_at(grounding.caption, spans)
        # One box, or a list of them.
        numbers = [value for value in region.bbox if not isinstance(value, tuple)]
        boxes: list[Sequence[float]] = [box for box in region.bbox if isinstance(box, tuple)]
        if not phrase or len(numbers) not in (0, 4):
            raise UserError(f'{where}: a region needs a phrase and x1, y1, x2, y2. Correct it.')
        mention = mentions.setdefault((phrase, spans), len(mentions))
        for box in boxes or [numbers] * bool(numbers):
            collector.add_box(box, phrase, mention=mention)
