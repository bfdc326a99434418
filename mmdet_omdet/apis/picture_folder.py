"""The folder of pictures, in which a picture replaces only an earlier one of the same image."""

import bisect
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from mmdet_omdet.apis.picture_names import joined, keys_of, numbered, picture_names
from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.atomic import atomic_path
from mmdet_omdet.storage.digest import text_digest
from mmdet_omdet.storage.writable import require_writable

PICTURES = 'vis'
PAINTERS = 4
MOST_WAITING = 8


@dataclass(frozen=True)
class Picture:
    """A file to write.

    Attributes:
        mark: A JPEG comment that tells which image file it shows; empty for an array.
    """

    path: Path
    mark: bytes

    def may_be_written(self) -> bool:
        """Whether its place is free, or has a picture of the same image."""
        if not self.path.is_file():
            return not os.path.lexists(self.path)
        with self.path.open('rb') as file:
            return bool(self.mark) and self.mark in file.read(128)

    def write(self, pixels: np.ndarray) -> None:
        """Encode BGR pixels."""
        data = cv2.imencode('.jpg', pixels)[1].tobytes()
        end = 4 + int.from_bytes(data[4:6], 'big')  # of JFIF's segment, which must come first
        with atomic_path(self.path) as partial:
            partial.write_bytes(data[:end] + self.mark + data[end:])


class PictureFolder:
    """``out_dir``/vis. Threads draw and write while the model goes on, and leaving the ``with``
    block waits for them.

    Args:
        tags: An image has one picture for each, with the tag at the end of its name.
    """

    def __init__(
        self, out_dir: str | Path, sources: Sequence[Path | np.ndarray], tags: Sequence[str] = ('',)
    ) -> None:
        self.folder = Path(out_dir).expanduser().resolve() / PICTURES
        files = {index: path for index, path in enumerate(sources) if isinstance(path, Path)}
        if any(folder.resolve() == self.folder for folder in {f.parent for f in files.values()}):
            raise UserError(
                f'The pictures would replace images in {self.folder}. Give another output folder.'
            )
        if tags:
            require_writable(self.folder)
        self._files, self._tags = files, tags
        names = picture_names(list(files.values()), tags) if tags else []
        self._names = dict(zip(files, names, strict=False))
        self._taken = {key for name in names for key in keys_of(name, tags)}
        self._painters = ThreadPoolExecutor(PAINTERS)
        self._waiting: deque[Future] = deque()

    def __enter__(self) -> 'PictureFolder':
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        self._painters.shutdown()
        if error is None:
            self._wait_until(0)

    def claim(self, index: int) -> list[Picture]:
        """The pictures of the source with this index, one for each tag."""
        if not self._tags:
            return []
        if index not in self._files:
            # Arrays are numbered on from the last one, which bisection finds without a listing.
            number = bisect.bisect(range(2**30), 0, key=lambda n: self._is_free(f'array_{n}', b''))
            return self._take(f'array_{number}', b'')
        image = Path(os.path.abspath(self._files[index]))  # noqa: PTH100  (links keep their names)
        name, mark = self._names[index], _comment(f'omdet {text_digest(str(image))}')
        if not all(picture.may_be_written() for picture in self._pictures(name, mark)):
            others = numbered(joined(Path(image.parent.name, image.name)))
            name = next(other for other in others if self._is_free(other, mark))
        return self._take(name, mark)

    def save(self, picture: Picture, draw: Callable[[], np.ndarray]) -> None:
        """Write what ``draw`` gives."""
        self._waiting.append(self._painters.submit(lambda: picture.write(draw())))
        self._wait_until(MOST_WAITING)

    def _pictures(self, name: str, mark: bytes) -> list[Picture]:
        return [Picture(self.folder / f'{name}{tag}.jpg', mark) for tag in self._tags]

    def _is_free(self, name: str, mark: bytes) -> bool:
        is_unclaimed = self._taken.isdisjoint(keys_of(name, self._tags))
        return is_unclaimed and all(each.may_be_written() for each in self._pictures(name, mark))

    def _take(self, name: str, mark: bytes) -> list[Picture]:
        self._taken.update(keys_of(name, self._tags))
        return self._pictures(name, mark)

    def _wait_until(self, left: int) -> None:
        while len(self._waiting) > left:
            self._waiting.popleft().result()


def _comment(text: str) -> bytes:
    return b'\xff\xfe' + (len(text) + 2).to_bytes(2, 'big') + text.encode()
