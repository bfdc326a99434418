"""What file names tell of the scene, clip or photograph that an image was made from."""

import os
import re
from collections.abc import Iterable, Sequence

from mmdet_omdet.formats.readers.image_finder import key_of
from mmdet_omdet.formats.records import Record

_NUMBER = r'(0|[1-9]\d*)'
_ROBOFLOW = re.compile(r'(_(jpe?g|png|bmp|tiff?|webp))*\.rf\..*')
_SAHI = re.compile(rf'(.+)_{_NUMBER}_{_NUMBER}_{_NUMBER}_{_NUMBER}')
_OFFSETS = re.compile(r'(.+)[-_](\d+)[-_](\d+)')
_PARTS = re.compile(
    r"""
      (.+?)__[\d.]+__\d+___\d+                                  # DOTA: P0001__1024__0___824
    | (.+?)[-_](?:[xyrc]|row|col)_?\d+[-_]?(?:[xyrc]|row|col)_?\d+  # field_x512_y0
    | (.*?\d|.+?(?=[-_. ]))[-_. ]*(?:tile|patch|slice|crop|frame)(?:[-_ ]?\d+)+  # walk_frame12
    | (.+[-_.](?:mp4|mov|avi|mkv|webm|m4v))[-_#t=]+[\d.]+        # walk_mp4-12
    | (.*(?<![a-z])(?:clip|video|vid|seq|sequence|scene)[-_ ]?\d+)[-_. ]\D{0,6}\d+  # clip3_0012
    """,
    re.VERBOSE,
)
_CLIP_FOLDER = re.compile(r'(?<![a-z])(clip|video|vid|seq|sequence|scene)[-_ ]?\d[^/\\]*')
_BARE_FRAME = re.compile(r'(frame|tile|patch|slice)([-_ ]?\d+)+')
_ALTERED = r'(aug(mented)?|[hv]?flip(ped)?|mirror(ed)?|rot(ated?)?|blur(red)?|noisy?|resized|copy)'
_ALTERATION = re.compile(rf'^{_ALTERED}[-_]?\d*[-_]|([-_ ]+{_ALTERED}[-_ ]?\d*)+$')
_NO_SCENE = ('img', 'image', 'train', 'val', 'valid', 'test')


def plain_name(image: str) -> str:
    """The file's name without its suffix and without what Roboflow adds."""
    return _ROBOFLOW.sub('', key_of(os.path.basename(image)))


def counting_order(name: str) -> str:
    """A sorting key that puts frame9 before frame10."""
    return re.sub(r'\d+', lambda number: number[0].zfill(20), name.lower())


def series_of(image: str) -> str:
    """What the images of a folder have in common whose names differ in their last number."""
    return os.path.join(os.path.dirname(image), re.sub(r'\d+(?=\D*$)', '#', plain_name(image)))


def scenes_of(records: Sequence[Record]) -> list[str | None]:
    """For each image a key that it shares with the others of its origin, if its name tells."""
    names = [plain_name(record.image) for record in records]
    originals = {name: _ALTERATION.sub('', name) for name in names}
    originals = {new: old for new, old in originals.items() if new != old and old in originals}
    altered, grids = set(originals.values()), _grids(names)
    # The folders above the data set must not count, or moving it would change its scenes.
    above = len(
        os.path.commonprefix(
            [os.path.dirname(record.image) + os.sep for record in records]
        ).rpartition(os.sep)[0]
    )
    scenes = []
    for record, name in zip(records, names, strict=True):
        name = originals.get(name, name)
        offsets = _OFFSETS.fullmatch(name)
        scenes.append(
            _sahi_scene(name, record)
            or _named_scene(name)
            or (offsets[1] if offsets and offsets[1] in grids else None)
            or _clip_folder(os.path.dirname(record.image)[above:].lower(), name)
            or (name if name in altered else None)
        )
    return scenes


def _sahi_scene(name: str, record: Record) -> str | None:
    """SAHI ends a tile's name with its corners. Dates and the like do not give its shape."""
    if not (match := _SAHI.fullmatch(name)):
        return None
    x1, y1, x2, y2 = map(int, match.groups()[1:])
    width, height = x2 - x1, y2 - y1
    is_resized = min(width, height) >= 64 and width * record.height == height * record.width
    return match[1] if is_resized or (width, height) == (record.width, record.height) else None


def _named_scene(name: str) -> str | None:
    match = _PARTS.fullmatch(name)
    scene = match and next(filter(None, match.groups()))
    return None if scene in _NO_SCENE else scene


def _grids(names: Iterable[str]) -> set[str]:
    """The scenes whose tiles are named by two offsets in pixels: from 0, in large steps."""
    offsets: dict[str, set[tuple[int, int]]] = {}
    for match in filter(None, map(_OFFSETS.fullmatch, names)):
        offsets.setdefault(match[1], set()).add((int(match[2]), int(match[3])))
    grids = set()
    for scene, own in offsets.items():
        steps = sorted({offset for pair in own for offset in pair})
        if steps[0] == 0 and len(own) > 1 and steps[1] >= 32 and steps[-1] >= 32 * (len(steps) - 1):
            grids.add(scene)
    return grids


def _clip_folder(folder: str, name: str) -> str | None:
    if clip := _CLIP_FOLDER.search(folder):
        return folder[: clip.end()]
    return folder if _BARE_FRAME.fullmatch(name) else None
