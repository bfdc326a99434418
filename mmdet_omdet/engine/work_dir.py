"""The folder of a run: its files, and choosing one without harming an earlier run."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from mmengine.dist import is_main_process

from mmdet_omdet.errors import UserError

MODEL_FILE = 'model.pth'
PROGRESS_FILE = 'last.pth'
PROMPT_FILE = 'prompt.pth'
METRICS_FILE = 'metrics.json'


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
    model, progress = folder / MODEL_FILE, folder / PROGRESS_FILE
    if resume and model.exists() and not progress.exists():
        raise UserError(f'{folder} has no {PROGRESS_FILE} to resume. Use --from {model} instead.')
    if not resume and not overwrite and (model.exists() or progress.exists()):
        raise UserError(
            f'{folder} holds an earlier run. Continue it with --resume, replace it with '
            '--overwrite, or give another --work-dir.'
        )


@contextmanager
def claimed(folder: Path, resume: bool, overwrite: bool) -> Iterator[None]:
    """Hold a folder for one run. A refusal comes before anything is written into it."""
    protect_earlier_run(folder, resume, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if is_main_process():
            try:
                stack.enter_context(FileLock(folder / '.lock', timeout=0))
            except Timeout as error:
                raise UserError(
                    f'Another run is using {folder}; give another --work-dir.'
                ) from error
            for unfinished in folder.glob('.partial-*'):
                unfinished.unlink()
        yield
