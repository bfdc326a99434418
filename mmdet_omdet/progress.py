"""Progress bars and notes for long work. Both go to stderr, so stdout holds only results."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm

_said: ContextVar[set[str] | None] = ContextVar('said', default=None)


def progress(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """A bar that appears after a second, and is redrawn rarely when stderr is a log file."""
    delay, interval = (1, 0.2) if sys.stderr.isatty() else (30, 30)
    return tqdm(
        items,
        description,
        delay=delay,
        leave=False,
        mininterval=interval,
        maxinterval=60,
        **options,
    )


def note(message: str) -> None:
    """Tell the user something without tearing a progress bar."""
    if (said := _said.get()) is not None:
        if message in said or os.environ.get('RANK', '0') != '0':
            return
        said.add(message)
    # On a terminal, the bar's line is wiped; the bar comes back with its next update.
    print('\r\x1b[K' * sys.stderr.isatty() + message, file=sys.stderr, flush=True)


@contextmanager
def noting_once() -> Iterator[None]:
    """In this block a note is not repeated, neither later nor by the job's other processes."""
    said = _said.get()
    token = _said.set(set() if said is None else said)
    try:
        yield
    finally:
        _said.reset(token)
