"""Recognise train, val and test in the names of files and folders."""

import re
from collections.abc import Iterable

WHOLE = 'all'
"""The name of the only split of a data set that has no others."""

_SPLIT = re.compile(
    r'(?<![a-z])(?:(?P<trainval>train[-_]?val)|(?P<train>train(?:ing)?)|(?P<minival>mini[-_]?val)'
    r'|(?P<val>val(?:id(?:ation)?)?|eval)|(?P<test>test(?:ing|[-_]dev)?))(?:\d{4})?(?![a-z])'
)


def is_split_name(text: str) -> bool:
    """Whether the text is nothing but a split's name, such as ``valid`` or ``train2017``."""
    return _SPLIT.fullmatch(text.lower()) is not None


def split_in(text: str) -> str | None:
    """The last split name within a file name or a relative path."""
    found = [match[0] for match in _SPLIT.finditer(text.lower())]
    return found[-1] if found else None


def role_of(text: str) -> str | None:
    """'train', 'trainval', 'val', 'minival' or 'test', however the text spells it."""
    match = _SPLIT.fullmatch(split_in(text) or '')
    return match.lastgroup if match else None


def differ(first: str | None, second: str | None) -> bool:
    """Whether two roles share no images. trainval holds train and val, and val holds minival."""
    return bool(first and second and first not in second and second not in first)


def in_order(names: Iterable[str]) -> list[str]:
    """Split names with training first and test last."""
    order = ['train', 'val', 'trainval', 'minival', 'test', None]
    return sorted(names, key=lambda name: (order.index(role_of(name)), name))
