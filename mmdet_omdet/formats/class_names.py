"""Find a class by its name as people retype it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache


def match_names(asked: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """For each asked name that stands for a known one, that name.

    Case, hyphens and underscores count only where they tell two names of one list apart.
    """
    asked = list(asked)
    matches = {name: name for name in asked if name in known}
    if len(matches) == len(asked):
        return matches
    theirs = _by_plain_form(known)
    for form, names in _by_plain_form(asked).items():
        if len(names) == len(theirs[form]) == 1:
            matches[names.pop()] = theirs[form].pop()
    return matches


def _by_plain_form(names: Iterable[str]) -> defaultdict[str, set[str]]:
    groups = defaultdict(set)
    for name in names:
        groups[_plain_form(name)].add(name)
    return groups


@lru_cache(1 << 16)
def _plain_form(name: str) -> str:
    """A hyphen at either end stays, since it is a sign, as in "CD4-"."""
    return re.sub(r'(?<=\w)[\s_-]+(?=\w)', ' ', name.casefold())
