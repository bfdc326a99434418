"""One reader per annotation format, all giving the same plain records."""

from mmdet_omdet.formats.discovery import open_data
from mmdet_omdet.formats.images import list_images, load_image
from mmdet_omdet.formats.records import ANY_CLASS, Record, Split
from mmdet_omdet.formats.source import DataSource
from mmdet_omdet.formats.targets import find_target

__all__ = [
    'ANY_CLASS',
    'DataSource',
    'Record',
    'Split',
    'find_target',
    'list_images',
    'load_image',
    'open_data',
]
