"""Find out what a folder or file holds."""

import os
import re
from functools import partial
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import Layout
from mmdet_omdet.formats.discovery.data_source import DataSource
from mmdet_omdet.formats.folders import IMAGE, kind_of
from mmdet_omdet.formats.readers import (
    cityscapes,
    coco_layout,
    crowdhuman,
    deeplesion,
    dota,
    odvg,
    phrasecut,
    visdrone,
    voc,
    wider,
    yolo_layout,
)
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.split_names import WHOLE, is_split_name

# Where a data set holds its labels in several formats, the first wins: an original comes before
# what it is usually converted to, which has lost flags such as `difficult`.
_FINDERS = (
    cityscapes.find,
    deeplesion.find,
    crowdhuman.find,
    wider.find_faces,
    wider.find_pedestrians,
    phrasecut.find,
    visdrone.find,
    dota.find,
    voc.find,
    coco_layout.find,
    odvg.find,
    yolo_layout.find,
)
_PLAIN_NAME = re.compile(r'_?annotations(\.coco)?(\.json)?|labels|main|imagesets|data(set)?\.ya?ml')


def open_data(path: str | Path, images: str | Path | None = None) -> DataSource:
    """Recognise the format and the splits of a folder or an annotation file.

    Args:
        images: The folder of the images, if they are not in or next to ``path``.
    """
    given = _existing(path)
    folder = _existing(images) if images else None
    if folder and not folder.is_dir():
        raise UserError(f'{images} is not a folder. Give the folder that holds the images.')
    if given.is_dir():
        place = Place(given, None, folder)
        layouts = [layout for find in _FINDERS if (layout := find(place))]
    elif kind_of(given.name) in ('yaml', 'yml'):
        place = yolo_layout.place_of(given, folder)
        layouts = [*filter(None, [yolo_layout.find(place, given)])]
    elif home := voc.home_of_list(given):
        place = Place(home, None, folder)
        layouts = [*filter(None, [voc.find(place, given)])]
    else:
        place = Place(given.parent, given, folder)
        layouts = [layout for find in _FINDERS if (layout := find(place))]
    if not layouts:
        raise UserError(
            f'Found no annotations in {path}. Give the folder or annotation file of a data set in '
            'one of these formats: COCO, LVIS or MDETR JSON, Pascal VOC, YOLO, VisDrone, DOTA, '
            'ODVG, Cityscapes, CrowdHuman, DeepLesion, WIDER FACE or Pedestrian, PhraseCut.'
        )
    layout = _choose(place, layouts)
    layout.splits = {name: partial(place.read, read) for name, read in layout.splits.items()}
    return DataSource(_name_of(given), place.root, layout)


def _existing(path: str | Path) -> Path:
    absolute = Path(os.path.abspath(Path(path).expanduser()))
    if not absolute.exists():
        raise UserError(f'{path} does not exist. Check the path.')
    return absolute


def _name_of(path: Path) -> str:
    """The folder's or file's name or, if any data set could have it, that of a folder above."""
    for candidate in [path, *path.parents][:4]:
        name = candidate.name if candidate.is_dir() else candidate.stem
        if name and not _PLAIN_NAME.fullmatch(candidate.name.lower()) and not is_split_name(name):
            return name
    return path.stem


def _choose(place: Place, layouts: list[Layout]) -> Layout:
    """One of several formats, if they are labels of the same images."""
    if len(layouts) == 1:
        return layouts[0]
    first, others = layouts[0], layouts[1:]
    image_folders = list(place.files(IMAGE))
    if not image_folders and all(os.path.isfile(layout.paths[0]) for layout in layouts):
        return _side_by_side(layouts)
    if not _share_their_images(layouts, image_folders):
        raise UserError(
            f'{place.root} holds several data sets: {_describe(place, layouts)}. '
            'Give the folder or annotation file of one.'
        )
    first.notes.append(
        f'The {first.format} labels are read. There are also {_describe(place, others)}; '
        'give that path to read them instead.'
    )
    return first


def _share_their_images(layouts: list[Layout], image_folders: list[str]) -> bool:
    """Whether the other layouts lie with the images of the first, as its conversions do."""
    first, *others = layouts
    folders = [*map(Path, image_folders)]
    if kind_of(first.paths[0]) == IMAGE:  # Cityscapes' labels are pictures themselves.
        labels = os.path.commonpath(first.paths)
        folders = [folder for folder in folders if not folder.is_relative_to(labels)]
    with_images = {above for folder in folders for above in (folder, *folder.parents)}
    if not with_images:
        return True

    def home(path: str) -> Path:
        """The innermost folder that holds both the annotations and some images."""
        return next(above for above in (Path(path), *Path(path).parents) if above in with_images)

    def images_with(layout: Layout) -> set[Path]:
        homes = {*map(home, layout.paths)}
        return {folder for folder in folders if homes.intersection((folder, *folder.parents))}

    return all(
        home(os.path.commonpath(other.paths)) == home(os.path.commonpath(first.paths))
        or images_with(other) <= images_with(first)
        for other in others
    )


def _describe(place: Place, layouts: list[Layout]) -> str:
    return ', '.join(
        f'{layout.format} labels in {os.path.relpath(layout.paths[0], place.root)}'
        for layout in layouts
    )


def _side_by_side(layouts: list[Layout]) -> Layout:
    """Annotation files of several formats and no images: they can be counted, and no more."""
    splits = {
        f'{layout.format}/{name}' if name == WHOLE or is_split_name(name) else name: read
        for layout in layouts
        for name, read in layout.splits.items()
    }
    return Layout('mixed', [path for layout in layouts for path in layout.paths], splits)
