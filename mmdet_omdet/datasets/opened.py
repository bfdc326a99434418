"""Open a data set once for all the splits that a job takes from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from mmdet_omdet.datasets.data_use import DataUse
from mmdet_omdet.formats import DataSource, open_data

_opener: ContextVar[Callable[..., DataSource]] = ContextVar('opener', default=open_data)


def opened(source: DataUse) -> DataSource:
    """The data set of a source."""
    return _opener.get()(source.path, source.images)


@contextmanager
def sharing_parsed_data() -> Iterator[None]:
    """In this block each data set is found and parsed once.

    An inner block uses what the outer one has read. The end of either frees all of it.
    """
    opener: Any = cache(open_data) if _opener.get() is open_data else _opener.get()
    token = _opener.set(opener)
    try:
        yield
    finally:
        opener.cache_clear()
        _opener.reset(token)
