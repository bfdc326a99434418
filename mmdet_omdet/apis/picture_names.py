"""Name pictures after their images, as briefly as tells them apart."""

import itertools
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

SEPARATOR = '__'  # stands for the slashes of a path
LONGEST = 230  # bytes; file systems allow 255, with a number, a tag and the suffix


def picture_names(images: Sequence[Path], tags: Sequence[str]) -> list[str]:
    """A name for each image, such that no name followed by one of the ``tags`` occurs twice.

    It is the image's stem. Where those clash, the folders below the common one are added, then
    the suffix, and at last a number.
    """
    paths = [os.path.abspath(image) for image in images]  # noqa: PTH100  (links keep their names)
    common = os.path.commonprefix(paths).rfind(os.sep) + 1
    names = {path: _fitting(Path(path).stem) for path in paths}
    for with_suffix in (False, True):
        uses = Counter(key for name in names.values() for key in keys_of(name, tags))
        for path, name in names.items():
            if any(uses[key] > 1 for key in keys_of(name, tags)):
                below = Path(path[common:])
                names[path] = joined(below if with_suffix else below.with_suffix(''))
    taken: set[str] = set()
    distinct = []
    for path in paths:
        name = next(n for n in numbered(names[path]) if taken.isdisjoint(keys_of(n, tags)))
        taken.update(keys_of(name, tags))
        distinct.append(name)
    return distinct


def keys_of(name: str, tags: Sequence[str]) -> list[str]:
    """A name's files as macOS and Windows compare them."""
    return [unicodedata.normalize('NFC', name + tag).casefold() for tag in tags]


def joined(path: Path) -> str:
    """A relative path as one name."""
    return _fitting(SEPARATOR.join(path.parts).replace(os.sep, '').replace(':', ''))


def numbered(name: str) -> Iterator[str]:
    """name, name~2, name~3 and so on."""
    yield name
    yield from (f'{name}~{number}' for number in itertools.count(2))


def _fitting(name: str) -> str:
    while len(os.fsencode(name)) > LONGEST:
        name = name[1:]
    return name
