"""Turn the boxes of a class that marks what was not labelled into ignore regions."""

import re
from dataclasses import replace

import numpy as np

from mmdet_omdet.formats.annotations import Annotations, ImageEntry
from mmdet_omdet.formats.records import ANY_CLASS

# KITTI's name, LabelMe's, and the one that conversions of VisDrone keep.
_NAME = re.compile(
    r'[\W_]*(do[\W_]?no?[\W_]?t[\W_]?care|ignored?[\W_]?regions?)[\W_]*|__ignore__', re.IGNORECASE
)


def is_dont_care(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def without_dont_care(annotations: Annotations) -> Annotations:
    """The phrases of grounding data are words of a caption, and stay."""
    if annotations.mentions is not None or not any(map(is_dont_care, annotations.classes)):
        return annotations
    is_class = np.array([not is_dont_care(name) for name in annotations.classes])
    # The extra last entry is where the label ANY_CLASS, as an index, points.
    renumber = np.append(np.where(is_class, is_class.cumsum() - 1, ANY_CLASS), ANY_CLASS)
    regions = np.isin(annotations.labels, np.flatnonzero(~is_class))

    def kept(labels: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(int(renumber[label]) for label in labels if is_class[label])

    def renumbered(image: ImageEntry) -> ImageEntry:
        negatives = image.negatives and kept(image.negatives)
        return replace(image, negatives=negatives, not_exhaustive=kept(image.not_exhaustive))

    classes = tuple(name for name, keep in zip(annotations.classes, is_class, strict=True) if keep)
    return replace(
        annotations,
        classes=classes,
        images=[*map(renumbered, annotations.images)],
        labels=renumber[annotations.labels],
        crowd=regions if annotations.crowd is None else regions | annotations.crowd,
        frequency={name: rate for name, rate in annotations.frequency.items() if name in classes},
    )
