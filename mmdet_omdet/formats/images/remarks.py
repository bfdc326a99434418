"""Tell the user once which bands or pages of their images are taken."""

import multiprocessing
from collections.abc import Iterable

from mmdet_omdet.progress import note

_told: dict[str, object] = {}


def as_problems(remarks: Iterable[str]) -> list[str]:
    """The distinct remarks, for a split's problems. ``note_remark`` will not repeat them."""
    distinct = dict.fromkeys(filter(None, remarks))
    _told.update(distinct)
    return list(distinct)


def note_remark(remark: str) -> None:
    """Say it as an image is loaded, unless another thread or the parent process has."""
    mine = object()
    if _told.setdefault(remark, mine) is mine and not multiprocessing.parent_process():
        note(remark)
