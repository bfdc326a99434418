"""How one data set takes part in training or testing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class DataUse:
    """A data set as downloaded, and which part of it to use.

    Attributes:
        path: Its folder or annotation file.
        name: What results call it; by default after the path.
        split: A split's name; 'all' for a file that is one split; or 'auto-train', 'auto-val' or
            'auto-test', which never overlap.
        images: The folder of its images, if they are kept elsewhere.
        weight: Its share of a mixture's samples, relative to the other weights.
        phrases: For some class names, what the text tower is told instead.
        classes: Use only these classes, numbered in this order.
        frequencies: Use only the classes of these LVIS frequencies, such as 'cf'.
        groups: Named lists of classes: only these are used, and AP is also given for each list.
        without_coco: Visual Genome's image table. Images that it traces to COCO are left out.
        shots: Use only a few images, chosen by ``seed``, with each class in this many of them.
    """

    path: str
    name: str | None = None
    split: str = 'auto-train'
    images: str | None = None
    weight: float | None = None
    phrases: Mapping[str, str] = field(default_factory=dict)
    classes: Sequence[str] | None = None
    frequencies: str | None = None
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    without_coco: str | None = None
    shots: int | None = None
    seed: int = 0
