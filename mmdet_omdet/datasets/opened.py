"""Open a data set once for all the splits that a job takes from it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from mmdet_omdet.datasets.source import Source
from mmdet_omdet.formats import DataSource, open_data

_opener: ContextVar[Callable[..., DataSource]] = ContextVar('opener', default=open_data)


def opened(source: Source) -> DataSource:
    """The data set of a source."""
    return _opener.get()(source.path, source.images)


@contextmanager
def sharing_parsed_data() -> Iterator[None]:
    """In this block each data set is found and parsed once. Its memory is freed at the end."""
    token = _opener.set(cache(open_data))
    try:
        yield
    finally:
        _opener.reset(token)
