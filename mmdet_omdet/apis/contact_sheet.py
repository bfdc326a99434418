"""One picture of a few images of each split, with their boxes drawn."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from mmdet_omdet.formats import DataSource, Record, Split, load_image
from mmdet_omdet.formats.images.drawing import draw_boxes, draw_title
from mmdet_omdet.storage.atomic import atomic_path

IMAGES = 12
COLUMNS = 4
TILE_WIDTH, TILE_HEIGHT = 480, 380

_TITLE_HEIGHT = 20
_MARGIN = 4


def write_contact_sheet(source: DataSource, folder: Path | None = None) -> Path | None:
    """Write the sheet and return its path, or None if there is no image to show."""
    splits = [split for split in map(source.read_leniently, source.splits) if split.records][
        :IMAGES
    ]
    tiles = [
        _tile(split, record)
        for split in splits
        for record in _spread(split.records, IMAGES // len(splits))
    ]
    if not tiles:
        return None
    columns = min(COLUMNS, len(tiles))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    rows = [np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)]
    path = (folder or _default_folder(source, splits)) / f'{source.name}.jpg'
    with atomic_path(path) as partial:
        partial.write_bytes(cv2.imencode('.jpg', np.vstack(rows))[1].tobytes())
    return path


def _default_folder(source: DataSource, splits: list[Split]) -> Path:
    """Under the current folder, unless that is a part of the data set."""
    folder = Path('work_dirs', 'inspect')
    if source.contains(folder, splits):
        return Path(tempfile.mkdtemp(prefix='omdet-inspect-'))
    return folder


def _spread(records: list[Record], count: int) -> list[Record]:
    """Evenly spaced records, from those with boxes if there are any."""
    records = [record for record in records if len(record.boxes)] or records
    count = min(count, len(records))
    return [records[i * len(records) // count] for i in range(count)]


def _tile(split: Split, record: Record) -> np.ndarray:
    room = TILE_WIDTH - _MARGIN, TILE_HEIGHT - _TITLE_HEIGHT - _MARGIN
    scale = min(room[0] / record.width, room[1] / record.height)
    width, height = (max(1, round(side * scale)) for side in (record.width, record.height))
    image = cv2.resize(load_image(record), (width, height), interpolation=cv2.INTER_AREA)
    names = [
        'ignored' if ignored else split.classes[label]
        for label, ignored in zip(record.labels, record.ignored, strict=True)
    ]
    tile = np.zeros((TILE_HEIGHT, TILE_WIDTH, 3), np.uint8)
    tile[:_TITLE_HEIGHT] = draw_title(
        f'{split.name}: {record.caption or Path(record.image).name}', TILE_WIDTH, _TITLE_HEIGHT
    )
    tile[_TITLE_HEIGHT : _TITLE_HEIGHT + height, :width] = draw_boxes(
        image, record.boxes * scale, names
    )
    return tile
