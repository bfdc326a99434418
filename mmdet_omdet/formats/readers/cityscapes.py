"""Cityscapes: the boxes around the instances in gtFine's instanceIds pictures."""

import os
from functools import partial

import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import Annotations, Collector, ImageEntry, Layout
from mmdet_omdet.formats.folders import IMAGE, paths_in
from mmdet_omdet.formats.images.headers import DECODING_ERRORS, open_image, reason_for
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.threads import in_threads
from mmdet_omdet.storage.file_memo import remembered

# Caravans (29) and trailers (30) are not evaluated.
CLASSES = {
    24: 'person',
    25: 'rider',
    26: 'car',
    27: 'truck',
    28: 'bus',
    31: 'train',
    32: 'motorcycle',
    33: 'bicycle',
}
_SUFFIX = '_gtFine_instanceIds.png'

_Instances = tuple[int, int, list[list[int]]]


def find(place: Place) -> Layout | None:
    listing = {
        folder: masks
        for folder, names in place.files(IMAGE).items()
        if (masks := [name for name in names if name.endswith(_SUFFIX)])
        # The pictures of the test split are blank: its labels are withheld.
        if place.split_of(folder) != 'test'
    }
    return place.layout_of_files('cityscapes', paths_in(listing), _read)


def _read(paths: list[str]) -> Annotations:
    # Decoding thousands of pictures takes a minute.
    decode = partial(in_threads, _instances, description='Reading instances')
    found = remembered('cityscapes', paths, decode)
    collector = Collector()
    for path, (width, height, instances) in zip(paths, found, strict=True):
        name = os.path.basename(path).removesuffix(_SUFFIX) + '_leftImg8bit.png'
        collector.images.append(ImageEntry(name, None, width, height))
        for id, *box, area in instances:
            # An instance is 1000 x its label + an index; a bare label is a crowd.
            if label := CLASSES.get(id // 1000 or id):
                collector.add_box(box, label, crowd=id < 1000, area=area)
    return collector.finish(list(CLASSES.values()))


def _instances(path: str) -> _Instances:
    """The picture's size, and for each id in it: id, x1, y1, x2, y2 and area."""
    try:
        with open_image(path) as image:
            ids = np.asarray(image)
        height, width = ids.shape
    except DECODING_ERRORS as error:
        raise UserError(f'Cannot read {path}: {reason_for(error)}. Unpack gtFine again.') from None
    # A row has few runs of equal ids, so all further work is on those and not on pixels.
    begins = np.ones(ids.shape, bool)
    np.not_equal(ids[:, 1:], ids[:, :-1], out=begins[:, 1:])
    starts = np.flatnonzero(begins)
    lengths = np.diff(starts, append=ids.size)
    order = np.argsort(ids.ravel()[starts], kind='stable')
    starts, lengths = starts[order], lengths[order]
    values, firsts = np.unique(ids.ravel()[starts], return_index=True)
    y, x = np.divmod(starts, width)
    columns = [
        values,
        np.minimum.reduceat(x, firsts),
        np.minimum.reduceat(y, firsts),
        np.maximum.reduceat(x + lengths, firsts),
        np.maximum.reduceat(y + 1, firsts),
        np.add.reduceat(lengths, firsts),
    ]
    return width, height, np.stack(columns, 1).tolist()
