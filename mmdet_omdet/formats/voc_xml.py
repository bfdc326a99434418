"""Parse one Pascal VOC XML file."""

import math
from array import array
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from lxml import etree

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import tidy
from mmdet_omdet.formats.number_rows import number
from mmdet_omdet.formats.text_files import read_bytes

# Entities are never expanded or fetched, and libxml2 refuses more than 256 levels.
_PARSER = etree.XMLParser(
    resolve_entities=False, remove_comments=True, remove_pis=True, remove_blank_text=True
)
_CORNERS = ('xmin', 'ymin', 'xmax', 'ymax')
_XPATH = partial(etree.XPath, smart_strings=False, regexp=False)
_SUMMARY = [
    _XPATH(path)
    for path in ('count(object)', 'string(filename)', 'number(size/width)', 'number(size/height)')
]
_NAMES, *_COLUMNS, _DIFFICULT = (
    _XPATH(f'object/{path}[1]/text()')
    for path in ('name', *(f'bndbox[1]/{corner}' for corner in _CORNERS), 'difficult')
)


@dataclass(slots=True)
class Page:
    """``rows`` holds five numbers for each of ``names``: the corners, and 1 if it is difficult."""

    filename: str
    width: float
    height: float
    names: list[str]
    rows: array


def read_page(path: str) -> Page:
    data = read_bytes(path)
    try:
        root = etree.fromstring(data.lstrip(), _PARSER)
    except etree.XMLSyntaxError as error:
        raise UserError(f'{path}, line {error.lineno}: {error.msg}. Correct the XML.') from None
    if next(root.iter(etree.Entity), None) is not None:
        raise UserError(f'{path} uses XML entities, which are not read. Write their text out.')
    if _tag(root) != 'annotation':
        raise UserError(
            f'{path} is not Pascal VOC: it starts with <{_tag(root)}>, not <annotation>. '
            'Export the labels as VOC, or move the file away.'
        )
    return read_by_column(root, data) or read_by_element(root, path)


def read_by_column(root: Any, data: bytes) -> Page | None:
    """Twice as fast as ``read_by_element``, for a file in which every object is in order."""
    count, filename, width, height = (query(root) for query in _SUMMARY)
    names = [*map(tidy, _NAMES(root))]
    if not 0 < count == len(names) or not all(names):
        return None
    difficult = _DIFFICULT(root) or [0] * len(names) * (b'difficult' not in data.lower())
    try:
        rows = zip(*(query(root) for query in _COLUMNS), difficult, strict=True)
        numbers = array('d', map(float, chain.from_iterable(rows)))
    except ValueError:
        return None
    is_whole = len(numbers) == 5 * count and math.isfinite(sum(numbers) + width + height)
    return Page(filename.strip(), width, height, names, numbers) if is_whole else None


def read_by_element(root: Any, path: str) -> Page:
    """Takes tags in any case or namespace and decimal commas, and says what an object lacks."""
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
    box = _children(parts.get('bndbox', ()))
    if not (name := _text(parts.get('name'))):
        raise UserError(f'{where}: the object has no <name>. Add it.')
    page.names.append(tidy(name))
    for corner in _CORNERS:
        if (value := _number(box.get(corner))) is None:
            raise UserError(f'{where}: the object has no number in <bndbox><{corner}>. Add it.')
        page.rows.append(value)
    flag = parts.get('difficult')
    page.rows.append(_number(flag) or _text(flag).lower() in ('true', 'yes'))


def _tag(element: Any) -> str:
    return element.tag.rpartition('}')[2].lower()


def _children(element: Any) -> dict[str, Any]:
    return {_tag(child): child for child in element}


def _text(element: Any) -> str:
    return '' if element is None else (element.text or '').strip()


def _number(element: Any) -> float | None:
    return number(_text(element).replace(',', '.'))
