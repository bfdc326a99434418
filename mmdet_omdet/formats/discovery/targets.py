"""Find a data set by its name, in the folders that its download makes."""

import difflib
import re
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.readers.image_finder import IMAGE_FOLDER
from mmdet_omdet.formats.readers.place import ANNOTATION_FOLDER
from mmdet_omdet.formats.split_names import role_of

# For each name: patterns for what lies in the data root, best first; and what to tell the user.
_TARGETS = {
    'voc': (
        (r'vocdevkit', r'pascal[-_ ]?voc.*', r'voc(trainval|test)?[-_]?\d.*'),
        'VOCdevkit/ with VOC2007/ or VOC2012/',
    ),
    'cityscapes': (
        (r'gtfine(_trainvaltest)?',),
        'cityscapes/ with gtFine/ and leftImg8bit/',
    ),
    'soda': (
        (r'sslad-2d', r'soda[-_]?10m', r'labeled_(trainval|test)'),
        'SSLAD-2D/labeled/ with annotations/, train/ and val/',
    ),
    'crowdhuman': (
        (r'annotation_(train|val)\.odgt',),
        'crowdhuman/ with annotation_train.odgt and Images/',
    ),
    'visdrone': (
        (r'visdrone[-_]?\d*([-_]det)?', r'visdrone\d*[-_]det[-_](train|val|test[-_]\w+)'),
        'VisDrone2019-DET-train/ with annotations/ and images/',
    ),
    'deeplesion': (
        (r'deep[-_]lesion', r'dl_info\.csv'),
        'deeplesion/ with DL_info.csv and Images_png/',
    ),
}
_ARCHIVES = ('.zip', '.tar', '.gz', '.tgz')


def find_target(name_or_path: str | Path, data_root: str | Path = 'data') -> Path:
    """A path as it is; otherwise the data set of that name under ``data_root``."""
    path, root = Path(name_or_path).expanduser(), Path(data_root).expanduser()
    for candidate in (path, root / path):
        if candidate.exists():
            return candidate
    name = str(name_or_path).lower()
    entries = sorted(path for path in root.glob('[!.]*') if path.suffix not in _ARCHIVES)
    patterns, expected = _TARGETS.get(name, ((), ''))
    for pattern in (re.escape(name), *patterns):
        matches = [entry for entry in entries if re.fullmatch(pattern, entry.name.lower())]
        # The archives of one data set, unpacked side by side with nothing else.
        others = (entry for entry in entries if entry.is_dir() and entry not in matches)
        if len(matches) > 1 and all(map(_is_part, others)):
            return root
        if matches:
            return min(matches, key=lambda match: 'train' not in (role_of(match.name) or ''))
    if expected:
        raise UserError(
            f'Found no {name} in {root.absolute()}. Expected {expected}. '
            'Unpack the download there, or give its place with --data-root.'
        )
    known = [*_TARGETS, *(entry.name for entry in entries if entry.is_dir())]
    hint = ''.join(f' Did you mean {near}?' for near in difflib.get_close_matches(name, known, 1))
    raise UserError(
        f'{name_or_path} is neither a path nor a folder in {root.absolute()}.{hint} '
        f"Give a data set's path, or one of {', '.join(_TARGETS)} with --data-root."
    )


def _is_part(folder: Path) -> bool:
    return any(pattern.fullmatch(folder.name) for pattern in (IMAGE_FOLDER, ANNOTATION_FOLDER))
