"""What a reader hands over: the annotations as written, not yet held against the images."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from mmdet_omdet.formats.records import ANY_CLASS


@dataclass(slots=True)
class ImageEntry:
    """An image as the annotations describe it. A size of 0 is unknown; ``path`` None, not found.

    The fields after the size are those of ``Record``.
    """

    name: str
    path: str | None = None
    width: float = 0
    height: float = 0
    negatives: tuple[int, ...] | None = None
    not_exhaustive: tuple[int, ...] = ()
    caption: str | None = None
    window: tuple[float, float] | None = None


@dataclass
class Annotations:
    """One split, with one row per box in each array.

    Attributes:
        owners: The index in ``images`` of each box's image.
        boxes: Corners, in pixels or, if ``relative``, in fractions of the image's size.
        ignored, crowd, areas, mentions: As in ``Record``; None where the format has none.
            An area that is not positive stands for that of the box.
    """

    classes: tuple[str, ...]
    images: list[ImageEntry]
    owners: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray | None = None
    crowd: np.ndarray | None = None
    areas: np.ndarray | None = None
    mentions: np.ndarray | None = None
    relative: bool = False
    problems: list[str] = field(default_factory=list)
    frequency: dict[str, str] = field(default_factory=dict)
    rules: str | None = None


@dataclass
class Layout:
    """A data set that was found: its format, and a function that reads each split.

    Attributes:
        paths: The annotation files, or the folders that hold them.
        extras: Splits that are read only when asked for by name.
        protocol: The splits to train and to evaluate on, where custom differs from their names.
        notes: What the user should know about the data set as a whole.
    """

    format: str
    paths: list[str]
    splits: dict[str, Callable[[], Annotations]]
    extras: frozenset[str] = frozenset()
    protocol: tuple[str, str] | None = None
    notes: list[str] = field(default_factory=list)


class Collector:
    """Gathers ``Annotations`` for the readers that meet one image and one named box at a time."""

    def __init__(self) -> None:
        self.images: list[ImageEntry] = []
        self._rows: list[float] = []
        self._names: list[str | None] = []

    def add_box(
        self,
        corners: Sequence[float],
        name: str | None,
        ignored: bool = False,
        crowd: bool = False,
        area: float = 0,
        mention: int = -1,
    ) -> None:
        """Add a box to the last image. A name of None is ``ANY_CLASS``."""
        self._rows += (*corners, len(self.images) - 1, ignored or crowd, crowd, area, mention)
        self._names.append(name and tidy(name))

    def finish(self, classes: Sequence[str] = ()) -> Annotations:
        """The classes are those given and then, sorted, any others that were met."""
        classes = (*classes, *sorted({name for name in self._names if name} - set(classes)))
        label_of = {name: label for label, name in enumerate(classes)}
        rows = np.array(self._rows, np.float64).reshape(-1, 9)
        has_captions = any(image.caption is not None for image in self.images)
        return Annotations(
            classes,
            self.images,
            owners=rows[:, 4].astype(np.int64),
            boxes=rows[:, :4],
            labels=np.array(
                [label_of[name] if name else ANY_CLASS for name in self._names], np.int64
            ),
            ignored=rows[:, 5] > 0,
            crowd=rows[:, 6] > 0,
            areas=rows[:, 7],
            mentions=rows[:, 8].astype(np.int64) if has_captions else None,
        )


@lru_cache(maxsize=1 << 16)
def tidy(name: str) -> str:
    """A name or caption without the differences that cannot be seen: spacing, and accents' form."""
    return unicodedata.normalize('NFC', ' '.join(name.split()))


def corners(box: Sequence[float]) -> tuple[float, float, float, float]:
    """x, y, width, height as x1, y1, x2, y2."""
    return box[0], box[1], box[0] + box[2], box[1] + box[3]


def listed(what: str, names: Sequence[str], count: int | None = None) -> str:
    """A problem's sentence: what is wrong, how often, and the first few files."""
    distinct = list(dict.fromkeys(names))
    more = f' and {len(distinct) - 5:,} more' if len(distinct) > 5 else ''
    return f'{what} ({count or len(distinct):,}): {", ".join(distinct[:5])}{more}.'
