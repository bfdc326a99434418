"""Progress bars and notes for long work. Both go to stderr, so stdout holds only results."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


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
    # On a terminal, the bar's line is wiped; the bar comes back with its next update.
    print('\r\x1b[K' * sys.stderr.isatty() + message, file=sys.stderr, flush=True)
