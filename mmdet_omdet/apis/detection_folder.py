"""The output folder of ``detect``: continue its run, or keep that run and start another."""

import itertools
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mmdet_omdet.apis.journal import Journal
from mmdet_omdet.apis.picture_folder import PICTURES
from mmdet_omdet.errors import UserError
from mmdet_omdet.progress import note
from mmdet_omdet.storage.atomic import atomic_path
from mmdet_omdet.storage.digest import read_digest

DETECTIONS = 'detections.json'
JOURNAL = '.progress.jsonl'
EARLIER = 'earlier'


def is_picture_folder(folder: Path, out: Path) -> bool:
    """Whether ``folder`` is where the pictures of ``out``, or of an earlier run in it, are kept."""
    folder, out = folder.resolve(), out.resolve()
    is_of_a_run = folder.parent == out or folder.parent.parent == out / EARLIER
    has_results = any((folder.parent / name).exists() for name in (DETECTIONS, JOURNAL))
    return folder.name == PICTURES and is_of_a_run and has_results


@contextmanager
def held(out: Path) -> Iterator[None]:
    """Keep a second run out of the folder, and clear up after a killed one."""
    out.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(out / '.detect.lock', timeout=0))
        except Timeout:
            raise UserError(
                f'Another run is writing to {out}. Wait for it, or give another output folder.'
            ) from None
        for unfinished in [*out.glob('.partial-*.json'), *out.glob(f'{PICTURES}/.partial-*')]:
            unfinished.unlink()
        yield


class DetectionFolder:
    """One run's results. Images are known by their index.

    Args:
        settings: Differs whenever an image's results could.
    """

    def __init__(self, out: Path, settings: str, images: Sequence[Path]) -> None:
        self.out = out
        self._settings = settings
        self._paths = [os.path.abspath(image) for image in images]  # noqa: PTH100
        self._stamps = list(map(_stamp, images))
        self._journal = Journal(out / JOURNAL)

    def is_finished(self, index: int) -> bool:
        """Whether the image, as it is now, has its detections and pictures."""
        path = self._paths[index]
        return self._is_detected(index) and all(file.exists() for file in self._pictures([path]))

    def begin(self, kept: Iterable[int]) -> None:
        """Go on from these finished images. Results that this run will not renew are set aside."""
        earlier, file = self._journal, self.out / DETECTIONS
        paths = dict.fromkeys(self._paths[index] for index in kept)
        is_edited = file.exists() and read_digest(file) != earlier.written
        is_same = earlier.settings == self._settings and earlier.entries.keys() <= {*self._paths}
        if is_same and not is_edited:
            for picture in self._pictures(path for path in earlier.entries if path not in paths):
                picture.unlink(missing_ok=True)
            return
        if earlier.entries or file.exists():
            if earlier.is_ahead and not is_edited:
                self._write(earlier.entries)
            self._set_aside(paths)
        (self.out / JOURNAL).unlink(missing_ok=True)
        self._journal = Journal(self.out / JOURNAL)
        self._journal.append(settings=self._settings)
        for line in earlier.lines(paths) if paths else ():
            self._journal.append(**line)

    def add(self, index: int, rows: list[dict], pictures: list[str]) -> None:
        """Keep an image's detections, and the names of the pictures that are about to be drawn."""
        path, stamp = self._paths[index], self._stamps[index]
        self._journal.append(image=path, stamp=stamp, pictures=pictures, rows=rows)

    def detected(self) -> list[str]:
        """The images whose detections are kept."""
        return [path for index, path in enumerate(self._paths) if self._is_detected(index)]

    def write(self) -> int:
        """Write detections.json, and return its number of rows."""
        self._journal = Journal(self.out / JOURNAL)  # Ctrl-C may have come in the midst of ``add``.
        return self._write(self.detected())

    def _is_detected(self, index: int) -> bool:
        entry = self._journal.entries.get(self._paths[index])
        is_same = self._journal.settings == self._settings
        return is_same and entry is not None and entry.stamp == self._stamps[index]

    def _pictures(self, paths: Iterable[str]) -> Iterator[Path]:
        entries = self._journal.entries
        return (self.out / PICTURES / name for path in paths for name in entries[path].pictures)

    def _write(self, paths: Iterable[str]) -> int:
        rows = (row for line in self._journal.lines(paths) for row in line['rows'])
        count = 0
        with atomic_path(self.out / DETECTIONS) as partial, partial.open('w') as file:
            file.write('[\n')
            for count, row in enumerate(rows, 1):
                file.write(',\n' * (count > 1) + json.dumps(row))
            file.write('\n]\n')
        self._journal.append(written=read_digest(self.out / DETECTIONS))
        return count

    def _set_aside(self, kept: Collection[str]) -> None:
        """Move the folder's run to earlier/N. The pictures of ``kept`` images serve both runs."""
        folders = (self.out / EARLIER / str(number) for number in itertools.count(1))
        target = next(folder for folder in folders if not folder.exists())
        target.mkdir(parents=True)
        for path in self._journal.entries:
            for picture in filter(Path.exists, self._pictures([path])):
                (target / PICTURES).mkdir(exist_ok=True)
                transfer = shutil.copyfile if path in kept else shutil.move
                transfer(picture, target / PICTURES / picture.name)
        # Without a journal nothing tells whose a picture is, so they all go with the detections.
        rest = (DETECTIONS, JOURNAL if self._journal.settings else PICTURES)
        for file in filter(Path.exists, (self.out / name for name in rest)):
            shutil.move(file, target / file.name)
        self._journal.path = target / JOURNAL
        note(f'The earlier results in {self.out} were moved to {target}.')


def _stamp(image: Path) -> str:
    """Changes with the file, and with the spelling of its path, which the rows repeat."""
    try:
        status = image.stat()
    except OSError:  # Reading it will say why.
        return ''
    return f'{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {image}'
