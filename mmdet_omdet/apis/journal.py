"""A file that grows by a line for each image, and so survives any interruption.

Each line is a JSON object. The first has the run's ``settings``. An image's line has its absolute
path, ``stamp``, ``pictures`` and ``rows``, and overrides earlier ones for that image. A line with
``written`` has the digest of the detections.json that was made from the lines above it.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmdet_omdet.storage.atomic import explaining_full_disk


@dataclass(slots=True)
class Entry:
    """What is known of a finished image. Its rows stay on the disk, at ``offset``."""

    stamp: str
    pictures: list[str]
    offset: int


class Journal:
    """Reads the file if it exists, up to its first damaged line.

    Attributes:
        written: The digest of the last detections.json.
        is_ahead: Whether images were finished after that file was written.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings: str | None = None
        self.entries: dict[str, Entry] = {}
        self.written: str | None = None
        self.is_ahead = False
        self._end = 0
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError), path.open('rb') as file:
            while (line := file.readline()).endswith(b'\n'):
                self._learn(json.loads(line), len(line))

    def append(self, **fields: Any) -> None:
        """Add a line, in place of whatever follows the last whole one."""
        line = json.dumps(fields).encode() + b'\n'
        with explaining_full_disk(self.path), self.path.open('ab') as file:
            if file.tell() > self._end:
                file.truncate(self._end)
            file.write(line)
        self._learn(fields, len(line))

    def lines(self, images: Iterable[str]) -> Iterator[dict[str, Any]]:
        """The lines of these images, read one at a time."""
        with self.path.open('rb') as file:
            for image in images:
                file.seek(self.entries[image].offset)
                yield json.loads(file.readline())

    def _learn(self, fields: dict[str, Any], length: int) -> None:
        if 'settings' in fields:
            self.settings = fields['settings']
        elif 'written' in fields:
            self.written, self.is_ahead = fields['written'], False
        else:
            names = [Path(name).name for name in fields['pictures']]
            self.entries[fields['image']] = Entry(fields['stamp'], names, self._end)
            self.is_ahead = True
        self._end += length
