"""The files that describe a YOLO data set: Ultralytics' data.yaml, or Darknet's list of names."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import tidy
from mmdet_omdet.formats.folders import paths_in
from mmdet_omdet.formats.readers.place import Place
from mmdet_omdet.formats.safe_yaml import read_yaml
from mmdet_omdet.formats.split_names import is_split_name
from mmdet_omdet.formats.text_files import read_ends, read_json, read_lines

NAME_LISTS = ('classes.txt', 'labels.txt', 'names.txt', 'predefined_classes.txt')

_NAMES_KEY = re.compile(rb'(^|[\r\n{,])\s*["\']?names["\']?\s*:', re.IGNORECASE)


@dataclass
class YoloConfig:
    """``splits`` has each split's folders or list files as written, perhaps on another machine."""

    file: Path
    names: dict[int, str]
    splits: dict[str, list[str]] = field(default_factory=dict)
    base: str = ''
    has_keypoints: bool = False


class _Category(msgspec.Struct):
    id: int
    name: str | int
    keypoints: list[str] | None = None


class _Notes(msgspec.Struct):
    categories: list[_Category]


def find_config(place: Place, label_folders: list[str]) -> YoloConfig | None:
    """The nearest description: among the labels or in a folder above them."""
    inside = [
        Path(path)
        for kind in ('yaml', 'yml', 'names', 'labels', 'txt')
        for folder, names in place.files(kind).items()
        for path in paths_in({folder: [name for name in names if _may_describe(name)]})
    ]
    near = [*map(Path, label_folders), *place.upwards()]
    candidates = [path for path in inside if _describes(path)]
    # Folders such as runs/ hold the descriptions of other experiments.
    above = {folder for label in label_folders for folder in Path(label).parents} | set(near)
    candidates = [path for path in candidates if path.parent in above] or candidates
    for folder in place.upwards():
        if not candidates and os.access(folder, os.R_OK):
            names = filter(_may_describe, sorted(os.listdir(folder)))
            candidates = [folder / name for name in names if _describes(folder / name)]
    yamls = [path for path in candidates if path.suffix.lower() in ('.yaml', '.yml')]
    usual = [path for path in yamls if path.stem in ('data', 'dataset')]
    configs = [read_config(path) for path in usual or yamls or candidates]
    for other in configs[1:]:
        if other.names != configs[0].names:
            raise UserError(
                f'{configs[0].file} and {other.file} name different classes. '
                'Give the folder or data.yaml of one data set.'
            )
    if len({config.file.parent for config in configs}) > 1:
        return YoloConfig(configs[0].file, configs[0].names)
    return configs[0] if configs else _label_studio_notes(place.root)


def _may_describe(name: str) -> bool:
    name = name.lower()
    return name in NAME_LISTS or name.endswith(('.yaml', '.yml', '.names', 'darknet.labels'))


def _describes(path: Path) -> bool:
    if path.name.startswith('.') or not path.is_file():
        return False
    is_other_yaml = path.suffix.lower() in ('.yaml', '.yml') and path.stem != 'data'
    return not is_other_yaml or _NAMES_KEY.search(read_ends(str(path))) is not None


def _label_studio_notes(folder: Path) -> YoloConfig | None:
    """The classes of a notes.json, in its order. Only it has ids set in the labelling config."""
    file = folder / 'notes.json'
    if not file.is_file() or b'"categories"' not in read_ends(str(file)):
        return None
    categories = read_json(str(file), _Notes).categories
    names = {item.id: tidy(str(item.name)) for item in categories}
    has_keypoints = any(item.keypoints for item in categories)
    return YoloConfig(file, names, has_keypoints=has_keypoints) if names else None


def _read_name_list(file: Path) -> YoloConfig:
    names = [name for _, line in read_lines(file) if (name := tidy(line.rstrip(',;')))]
    if not names:
        raise UserError(f'{file} is empty. Write the name of one class on each line.')
    notes = _label_studio_notes(file.parent)
    if notes is None or len(notes.names) != len(names):
        return YoloConfig(file, dict(enumerate(names)))
    # The list is written in the order of the notes, and may have been reworded since.
    if set(names) != set(notes.names.values()):
        notes.names = dict(zip(notes.names, names, strict=True))
    return notes


def read_config(file: Path) -> YoloConfig:
    if file.suffix.lower() not in ('.yaml', '.yml'):
        return _read_name_list(file)
    document = read_yaml(file)
    if not isinstance(document, dict):
        document = {}
    document = {str(key).strip().lower(): value for key, value in document.items()}
    names = document.get('names')
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict) or not names:
        raise UserError(f'{file} does not name its classes. Add a line like `names: [cat, dog]`.')
    for key, name in names.items():
        if not re.fullmatch(r'\d{1,9}', str(key)) or not isinstance(name, str) or not name.strip():
            raise UserError(
                f'{file}: `{key}: {str(name)[:60]}` in `names` is not a number and a name. '
                'Write it like `0: cat`, with quotes around a name that holds a colon.'
            )
    splits = {
        key: [str(entry) for entry in (value if isinstance(value, list) else [value])]
        for key, value in document.items()
        if is_split_name(key) and value and value not in ('null', '~')
    }
    return YoloConfig(
        file,
        dict(sorted((int(key), tidy(name)) for key, name in names.items())),
        splits,
        str(document.get('path') or ''),
        'kpt_shape' in document,
    )
