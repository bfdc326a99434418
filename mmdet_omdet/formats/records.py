"""The plain records that every reader gives."""

from dataclasses import dataclass, field

import numpy as np

ANY_CLASS = -1
"""The label of an ignore region that belongs to no class, and so applies to all of them."""


@dataclass(slots=True)
class Record:
    """One image with its boxes; in grounding data, one caption of an image.

    Attributes:
        image: Absolute path of the image file.
        width, height: Size of the pixels that ``load_image`` gives for this record.
        boxes: (n, 4) float32 corners x1, y1, x2, y2 in those pixels, each with an area.
        labels: (n,) int64 indices into ``Split.classes``, or ``ANY_CLASS``.
        ignored: (n,) bool. Crowd, difficult or ignore regions: neither positive nor negative.
        crowd: (n,) bool. Those ignored boxes that cover a region rather than one object.
        areas: (n,) float32 areas by which evaluation sorts objects into small, medium and large.
        negatives: In a federated set, the classes verified as absent; all classes that are
            neither here nor in ``labels`` are unknown. None where every class is labelled.
        not_exhaustive: Classes of which only some instances are labelled.
        caption: The sentence whose phrases are this record's labels, in grounding data.
        mentions: (n,) int64 in grounding data. Boxes with the same number belong to the same
            mention in the caption; two mentions of one phrase share a label but not a number.
        window: The 16-bit pixel values that ``load_image`` shows as black and as white.
    """

    image: str
    width: int
    height: int
    boxes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray
    crowd: np.ndarray
    areas: np.ndarray
    negatives: tuple[int, ...] | None = None
    not_exhaustive: tuple[int, ...] = ()
    caption: str | None = None
    mentions: np.ndarray | None = None
    window: tuple[float, float] | None = None


@dataclass
class Split:
    """The records of one split.

    Attributes:
        classes: Class names as the owner spelled them; in grounding data, the distinct phrases.
        dropped: How many boxes had no area inside their image.
        problems: What the user should know before a long job, one sentence each.
        frequency: LVIS's 'r', 'c' or 'f' for each class name, where the file gives it.
        left_out: The records whose image is missing or unusable. They serve only for counting.
        rules: 'visdrone' where that benchmark's toolkit says how detections are scored.
    """

    name: str
    classes: tuple[str, ...]
    records: list[Record]
    dropped: int = 0
    problems: list[str] = field(default_factory=list)
    frequency: dict[str, str] = field(default_factory=dict)
    left_out: list[Record] = field(default_factory=list)
    rules: str | None = None
