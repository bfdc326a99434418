"""Parse one Pascal VOC XML file."""

from dataclasses import dataclass
from sys import intern
from typing import Any

from lxml import etree

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.number_rows import number
from mmdet_omdet.formats.text_files import read_bytes

# Entities are never expanded or fetched, and libxml2 refuses more than 256 levels.
_PARSER = etree.XMLParser(
    resolve_entities=False, remove_comments=True, remove_pis=True, remove_blank_text=True
)
_CORNERS = ('xmin', 'ymin', 'xmax', 'ymax')


@dataclass(slots=True)
class Page:
    """``rows`` holds five numbers for each of ``names``: the corners, and 1 if it is difficult."""

    filename: str
    width: float
    height: float
    names: list[str]
    rows: list[float]


def read_page(path: str) -> Page:
    data = read_bytes(path)
    try:
        root = etree.fromstring(data.lstrip(), _PARSER)
    except etree.XMLSyntaxError as error:
        raise UserError(f'{path}, line {error.lineno}: {error.msg}. Correct the XML.') from None
    if root.getroottree().docinfo.internalDTD is not None and any(root.iter(etree.Entity)):
        raise UserError(f'{path} uses XML entities, which are not read. Write their text out.')
    if _tag(root) != 'annotation':
        raise UserError(
            f'{path} is not Pascal VOC: it starts with <{_tag(root)}>, not <annotation>. '
            'Export the labels as VOC, or move the file away.'
        )
    parts = _children(root)
    size = _children(parts.get('size', ()))
    width, height = (_number(size.get(side)) or 0 for side in ('width', 'height'))
    page = Page(_text(parts.get('filename')), width, height, [], [])
    for element in root:
        if _tag(element) == 'object':
            _add_object(path, element, page)
    return page


def _add_object(path: str, element: Any, page: Page) -> None:
    """Only the object's own children count: each of its parts has a name and a box too."""
    parts = _children(element)
    box = _children(parts.get('bndbox', ()))
    name = _text(parts.get('name'))
    corners = [_number(box.get(corner)) for corner in _CORNERS]
    if not name or None in corners:
        lacking = f'a number in <bndbox><{_CORNERS[corners.index(None)]}>' if name else 'a <name>'
        raise UserError(f'{path}, line {element.sourceline}: the object lacks {lacking}. Add it.')
    page.names.append(intern(name))
    page.rows += [*corners, _text(parts.get('difficult')).lower() in ('1', '1.0', 'true', 'yes')]


def _tag(element: Any) -> str:
    return element.tag.rpartition('}')[2].lower()


def _children(element: Any) -> dict[str, Any]:
    return {_tag(child): child for child in element}


def _text(element: Any) -> str:
    return '' if element is None else (element.text or '').strip()


def _number(element: Any) -> float | None:
    return number(_text(element).replace(',', '.'))
