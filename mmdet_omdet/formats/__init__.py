"""One reader per annotation format, all giving the same plain records."""

from mmdet_omdet.formats.discovery.data_source import DataSource
from mmdet_omdet.formats.discovery.opening import open_data
from mmdet_omdet.formats.discovery.targets import find_target
from mmdet_omdet.formats.image_files import list_images, load_image
from mmdet_omdet.formats.images.tones import as_bgr
from mmdet_omdet.formats.records import ANY_CLASS, Record, Split

__all__ = [
    'ANY_CLASS',
    'DataSource',
    'Record',
    'Split',
    'as_bgr',
    'find_target',
    'list_images',
    'load_image',
    'open_data',
]
