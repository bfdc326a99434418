"""The folder of a run: its files, and choosing one without harming an earlier run."""

import hashlib
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from mmengine.dist import is_main_process

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.writable import require_writable

MODEL_FILE = 'model.pth'
PROGRESS_FILE = 'last.pth'
PROMPT_FILE = 'prompt.pth'
METRICS_FILE = 'metrics.json'
# Identifies a last.pth whose run is being replaced, until that has happened.
REPLACED_FILE = 'replaced.txt'
LISTING_BYTES = 1 << 18  # A checkpoint ends in a list of its tensors, with their checksums.
HOOK_FILE = 'last_checkpoint'  # of mmengine's CheckpointHook


class CannotResume(UserError):
    """The folder's progress is not that of this job. The message names options of training."""


def model_file(path: str | Path) -> str:
    """The checkpoint that a path or URL stands for: of a work dir, its model."""
    local = Path(path).expanduser()
    return str(local / MODEL_FILE if local.is_dir() else path)


def default_work_dir(name: str, resume: bool) -> Path:
    """The first unused of work_dirs/NAME, NAME_2 and so on; to resume, the last used."""
    folders = (Path('work_dirs', f'{name}_{n}' if n > 1 else name) for n in itertools.count(1))
    latest = None
    for folder in folders:
        if not folder.exists():
            break
        latest = folder
    return latest if resume and latest else folder


def protect_earlier_run(folder: Path, resume: bool, overwrite: bool) -> None:
    """Refuse a folder with a model that the user did not ask to continue or replace."""
    progress, mark = folder / PROGRESS_FILE, folder / REPLACED_FILE
    trained = MODEL_FILE, PROGRESS_FILE, PROMPT_FILE, HOOK_FILE
    holds_run = any((folder / name).exists() for name in trained)
    if resume and holds_run and not progress.exists():
        raise UserError(
            f'{folder} has no {PROGRESS_FILE} to resume. Start from its model with --from instead.'
        )
    if resume and progress.exists() and mark.exists() and mark.read_text() == _stamp(progress):
        raise CannotResume(
            f'A run was to replace the one in {folder}, and ended before it saved anything. Start '
            f'it again with --overwrite. To resume the earlier run instead, delete {mark}.'
        )
    if holds_run and not resume and not overwrite:
        raise UserError(
            f'{folder} holds an earlier run. Continue it with --resume, replace it with '
            '--overwrite, or give another --work-dir.'
        )


def mark_as_replaced(folder: Path) -> None:
    """Keep an earlier run's progress, but not for ``--resume`` to take it for the new run's."""
    if (folder / PROGRESS_FILE).exists():
        (folder / REPLACED_FILE).write_text(_stamp(folder / PROGRESS_FILE))


def _stamp(path: Path) -> str:
    with path.open('rb') as file:
        file.seek(max(path.stat().st_size - LISTING_BYTES, 0))
        return hashlib.sha256(file.read()).hexdigest()


@contextmanager
def claimed(folder: Path, resume: bool, overwrite: bool) -> Iterator[None]:
    """Hold a folder for one run. A refusal comes before anything is written into it."""
    protect_earlier_run(folder, resume, overwrite)
    require_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if is_main_process():
            try:
                stack.enter_context(FileLock(folder / '.lock', timeout=0))
            except Timeout as error:
                raise UserError(
                    f'Another run is using {folder}. Wait for it, or choose another folder.'
                ) from error
            for unfinished in folder.glob('.partial-*'):
                unfinished.unlink()
        yield
