"""Spread work that runs outside Python, such as decoding and parsing, over the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from mmdet_omdet.progress import progress

Item = TypeVar('Item')
Result = TypeVar('Result')


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], description: str
) -> list[Result]:
    """The results in order. An error or Ctrl-C drops the remaining items at once."""
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        return list(progress(pool.map(work, items), description, total=len(items)))
    finally:
        pool.shutdown(cancel_futures=True)
