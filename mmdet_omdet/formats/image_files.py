"""Find image files, and load them as their data set shows them."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.folders import IMAGE, list_tree, paths_in
from mmdet_omdet.formats.images.decoding import read_pixels
from mmdet_omdet.formats.readers.deeplesion import window_of
from mmdet_omdet.formats.records import Record


def load_image(source: Record | str | Path) -> np.ndarray:
    """The image as (H, W, 3) uint8 BGR, turned upright by its EXIF orientation."""
    path, window = (source.image, source.window) if isinstance(source, Record) else (source, None)
    return read_pixels(path, window or window_of(Path(path)))


def list_images(paths: Iterable[str | Path]) -> list[Path]:
    """The given files, and the images in and below the given folders, each once."""
    found: list[Path] = []
    for path in map(Path, paths):
        if path.is_dir():
            inside = paths_in(list_tree([path]).get(IMAGE, {}))
            if not inside:
                raise UserError(f'There are no images in {path}. Give images or their folder.')
            found += map(Path, inside)
        elif path.is_file():
            found.append(path)
        else:
            raise UserError(f'{path} does not exist. Give images or their folder.')
    return list({os.path.abspath(path): path for path in found}.values())
