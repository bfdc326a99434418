"""Which JSON files of a folder are a COCO-like data set, and which split each one is."""

import os
import re
from functools import cache, partial
from pathlib import Path

from mmdet_omdet.formats.annotations import Annotations, Layout
from mmdet_omdet.formats.readers import coco
from mmdet_omdet.formats.readers.odvg import is_odvg
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.split_names import WHOLE, in_order, is_split_name, role_of
from mmdet_omdet.formats.text_files import read_ends

_KEYS = re.compile(rb'"(images|annotations)"\s*:\s*\[|"category_id"')
_OTHER_TASKS = re.compile(r'captions_|stuff_|panoptic_|.*image_info')
# Of several files for one split, the first that matches is the data set's own. SPLIT stands for
# the split's name. ODinW keeps corrected copies beside Roboflow's export.
_PREFERRED = (
    r'new_annotations_without_background',
    r'(SPLIT_)?annotations_without_background',
    r'(instances?_)?SPLIT|(SPLIT)?_?annotations(\.coco)?',
    r'(lvis_v[\d.]+|objects365)_SPLIT',
    r'.*SPLIT',
    r'.*',
)


def find(place: Place) -> Layout | None:
    dialects = {
        path: dialect
        for path in place.split_files('json')
        if place.file or not _OTHER_TASKS.match(os.path.basename(path))
        if (dialect := _dialect(path, is_given=place.file is not None))
    }
    if not dialects:
        return None
    # COCO's keypoints repeat some of its boxes, whereas CVAT's export of them has no other file.
    boxes = {p: d for p, d in dialects.items() if not Path(p).name.startswith('person_keypoints_')}
    dialects = boxes or dialects
    own, extras = _name_splits(place, list(dialects))
    classes_of = cache(coco.read_classes)

    def read(name: str, path: str) -> Annotations:
        others = []
        if name in own and role_of(name) and len(_with_role(own, name)) == 1:
            others = [
                other
                for split, other in own.items()
                if split != name and role_of(split) and len(_with_role(own, split)) == 1
                if dialects[other] == dialects[path] != 'mdetr'
            ]
        annotations = coco.read(path, set().union(*map(classes_of, others)))
        place.locate(annotations.images, os.path.dirname(path), place.split_of(path))
        return annotations

    files = {**own, **extras}
    return Layout(
        dialects[next(iter(own.values()))],
        list(files.values()),
        {name: partial(read, name, path) for name, path in files.items()},
        extras=frozenset(extras),
    )


def _with_role(names: dict[str, str], like: str) -> list[str]:
    return [name for name in names if role_of(name) == role_of(like)]


def _dialect(path: str, is_given: bool) -> str | None:
    ends = read_ends(path)
    if is_odvg(ends) or (ends.startswith(b'[') and b'"task_id"' in ends):
        return None
    # A file that is given or named as annotations is read even if broken, to say what is wrong.
    name = os.path.basename(path)
    is_named = re.match(r'_?annotations|instances?_', name) or (not ends and role_of(name))
    # Label Studio's notes.json has only categories, but they may also fill a large file's end.
    has_keys = _KEYS.search(ends) or (b'"categories"' in ends and os.path.getsize(path) > 1 << 17)
    if not (is_given or is_named or (has_keys and not ends.startswith(b'['))):
        return None
    if b'"neg_category_ids"' in ends or (b'"frequency"' in ends and b'"synset"' in ends):
        return 'lvis'
    return 'mdetr' if b'"tokens_positive' in ends or b'"tokens_negative"' in ends else 'coco'


def _name_splits(place: Place, paths: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The data set's own files by split name, and the other files by their names."""
    if len(paths) == 1:
        return {place.split_of(paths[0]) or WHOLE: paths[0]}, {}
    split_of = {path: place.split_of(path) or '' for path in paths}
    rivals: dict[str | None, list[str]] = {}
    for path in paths:
        rivals.setdefault(role_of(split_of[path]), []).append(path)
    short, long, extras = {}, [], []
    for role, files in rivals.items():
        rank = {path: _preference(path, split_of[path]) for path in files}
        # Files in different folders are different data sets, and none outranks another.
        best = [
            path
            for path in files
            if rank[path] == min(rank[f] for f in files if Path(f).parent == Path(path).parent)
        ]
        extras += [path for path in files if path not in best]
        if role and len({split_of[path] for path in best}) == len(best):
            short.update({split_of[path]: path for path in best})
        else:
            long += best
    stems = [Path(path).stem for path in long + extras]

    def name(path: str) -> str:
        stem = Path(path).stem
        is_clear = stems.count(stem) == 1 and not is_split_name(stem)
        is_clear = is_clear and role_of(stem) == role_of(split_of[path])
        return stem if is_clear else Path(path).relative_to(place.root).as_posix()

    own = {**short, **{name(path): path for path in long}}
    return {split: own[split] for split in in_order(own)}, {name(path): path for path in extras}


def _preference(path: str, split: str) -> int:
    stem = Path(path).stem.lower()
    patterns = (pattern.replace('SPLIT', re.escape(split)) for pattern in _PREFERRED)
    return next(i for i, pattern in enumerate(patterns) if re.fullmatch(pattern, stem, re.DOTALL))
