"""Parse Pascal VOC XML files."""

import math
import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Any

from lxml import etree

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import tidy
from mmdet_omdet.formats.readers.number_rows import number
from mmdet_omdet.formats.readers.shapes import around_points, around_turned, centred
from mmdet_omdet.formats.text_files import MAX_SMALL_FILE, read_bytes
from mmdet_omdet.formats.threads import in_threads

_BATCH = 256
_CORNERS = ('xmin', 'ymin', 'xmax', 'ymax')
_PER_FILE = ('filename', 'size[1]/width', 'size[1]/height')
_PER_OBJECT = ('name', *(f'bndbox[1]/{corner}' for corner in _CORNERS), 'difficult')
_UTF8_START = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*(?:<\?xml version=.1\.0.(?: encoding=.(?i:utf-8).)? ?\?>)?\s*'
    rb'(?=<annotation[ >])'
)
_TURNED = 'annotation/object/attributes/attribute[name="rotation"][number(value)!=0]'
_COORDINATE = re.compile(r'([xy])\d*')
# What tells the files of CVAT, Label Studio and LabelMe, whose corners count from 0.
_FROM_ZERO = (b'<annotation>Unknown</annotation>', b'<name>Label Studio</name>', b'<database/>')


@dataclass(slots=True)
class Page:
    """One file.

    Attributes:
        rows: Five numbers for each of ``names``: the corners, and 1 if it is difficult.
        origin: The number that the file gives to the image's left and top edges.
    """

    filename: str
    width: float
    height: float
    names: list[str]
    rows: array
    origin: int = 1


def read_pages(paths: Sequence[str]) -> list[Page]:
    batches = [paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH)]
    return [*chain.from_iterable(in_threads(_read_batch, batches, 'Reading labels'))]


def _read_batch(paths: Sequence[str]) -> list[Page]:
    files = [read_bytes(path) for path in paths]
    pages = read_together(files) or [*map(read_alone, files, paths)]
    text = b''.join(files)
    for mark in _FROM_ZERO:
        for page, data in zip(pages, files, strict=True) if mark in text else ():
            page.origin = 0 if mark in data else page.origin
    return pages


def _parse(data: bytes) -> Any:
    """Entities are never expanded or fetched, and libxml2 refuses more than 256 levels."""
    options = dict(remove_comments=True, remove_pis=True, remove_blank_text=True)
    return etree.fromstring(data, etree.XMLParser(resolve_entities=False, **options))


def read_together(files: list[bytes]) -> list[Page] | None:
    """Parse many files as one document and take whole columns from it, if all are in order."""
    starts = [start for data in files if (start := _UTF8_START.match(data))]
    if len(starts) < len(files) or sum(map(len, files)) > MAX_SMALL_FILE:
        return None
    text = b''.join([b'<files>', *(start.string[start.end() :] for start in starts), b'</files>'])
    try:
        root = _parse(text)
    except etree.XMLSyntaxError:
        return None
    filenames, widths, heights, names, *corners, difficult = (
        root.xpath(f'annotation/{path}[1]/text()[1]', smart_strings=False)
        for path in (*_PER_FILE, *(f'object/{path}' for path in _PER_OBJECT))
    )
    counts = [data.count(b'</object>') for data in files]
    names, lower = [*map(tidy, names)], text.lower()
    if not (
        len(root) == len(filenames) == len(widths) == len(heights) == len(files)
        and len(names) == sum(counts) == lower.count(b'<object')
        and all(names)
        and b'<deleted>1' not in lower
        and not (b'rotation' in lower and root.xpath(_TURNED))
    ):
        return None
    difficult = difficult or [0] * len(names) * (b'<difficult' not in lower)
    try:
        rows = array('d', map(float, chain.from_iterable(zip(*corners, difficult, strict=True))))
        widths, heights = [*map(float, widths)], [*map(float, heights)]
    except ValueError:
        return None
    if len(rows) != 5 * len(names) or not math.isfinite(sum(rows) + sum(widths + heights)):
        return None
    spans = pairwise(accumulate(counts, initial=0))
    return [
        Page(filename.strip(), width, height, names[start:end], rows[5 * start : 5 * end])
        for filename, width, height, (start, end) in zip(
            filenames, widths, heights, spans, strict=True
        )
    ]


def read_alone(data: bytes, path: str) -> Page:
    """The plain way: takes any encoding, any case of tags and decimal commas, and names faults."""
    try:
        root = _parse(data.lstrip())
    except etree.XMLSyntaxError as error:
        raise UserError(f'{path}, line {error.lineno}: {error.msg}. Correct the XML.') from None
    if next(root.iter(etree.Entity), None) is not None:
        raise UserError(f'{path} uses XML entities, which are not read. Write their text out.')
    if _tag(root) != 'annotation':
        raise UserError(
            f'{path} is not Pascal VOC: it starts with <{_tag(root)}>, not <annotation>. '
            'Export the labels as VOC, or move the file away.'
        )
    parts = _children(root)
    size = _children(parts.get('size', ()))
    width, height = (_number(size.get(side)) or 0 for side in ('width', 'height'))
    page = Page(_text(parts.get('filename')), width, height, [], array('d'))
    for element in root:
        if _tag(element) == 'object':
            _add_object(path, element, page)
    return page


def _add_object(path: str, element: Any, page: Page) -> None:
    """Only the object's own children count: each of its parts has a name and a box too."""
    where = f'{path}, line {element.sourceline}'
    parts = _children(element)
    if _number(parts.get('deleted')) == 1:
        return
    if not (name := _text(parts.get('name'))):
        raise UserError(f'{where}: the object has no <name>. Add it.')
    page.names.append(tidy(name))
    page.rows.extend(_box(where, parts))
    flag = parts.get('difficult')
    page.rows.append(_number(flag) or _text(flag).lower() in ('true', 'yes'))


def _box(where: str, parts: dict[str, Any]) -> Sequence[float]:
    """The object's box or, if it has none, the one around its other shape."""
    if 'xmin' not in _children(parts.get('bndbox', ())):
        if 'robndbox' in parts:
            x, y, *size, radians = _numbers(where, parts, 'robndbox', 'cx', 'cy', 'w', 'h', 'angle')
            # roLabelImg's centres count from 0.
            return around_turned(centred(x + 1, y + 1, *size), radians)
        # A lone point, as VOC2012 has for some persons, gives a box without area.
        for shape in ('polygon', 'bndbox', 'point'):
            if shape in parts and (box := _around_coordinates(parts[shape])):
                return box
    corners = _numbers(where, parts, 'bndbox', *_CORNERS)
    for attribute in map(_children, parts.get('attributes', ())):
        degrees = _text(attribute.get('name')) == 'rotation' and _number(attribute.get('value'))
        if degrees:
            return around_turned(corners, math.radians(degrees))
    return corners


def _numbers(where: str, parts: dict[str, Any], shape: str, *tags: str) -> list[float]:
    children, values = _children(parts.get(shape, ())), []
    for tag in tags:
        if (value := _number(children.get(tag))) is None:
            raise UserError(f'{where}: the object has no number in <{shape}><{tag}>. Add it.')
        values.append(value)
    return values


def _around_coordinates(shape: Any) -> Sequence[float] | None:
    """Around <x1><y1><x2>..., or around points that each have <x> and <y>."""
    axes: dict[str, list[float]] = {'x': [], 'y': []}
    for element in shape.iter():
        if axis := _COORDINATE.fullmatch(_tag(element)):
            if (value := _number(element)) is None:
                return None
            axes[axis[1]].append(value)
    return around_points(*axes.values()) if len(axes['x']) == len(axes['y']) > 0 else None


def _tag(element: Any) -> str:
    return element.tag.rpartition('}')[2].lower()


def _children(element: Any) -> dict[str, Any]:
    return {_tag(child): child for child in element}


def _text(element: Any) -> str:
    return '' if element is None else (element.text or '').strip()


def _number(element: Any) -> float | None:
    return number(_text(element).replace(',', '.'))
