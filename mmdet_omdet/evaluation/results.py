"""What evaluation keeps of one image."""

from dataclasses import dataclass

import numpy as np

from mmdet_omdet.formats.records import Record


@dataclass
class ImageResult:
    """An image's truth, and its (n, 4) boxes, scores and labels, numbered as the record's.

    Attributes:
        merged: The result for the record's classes when the model's other labels are asked too.
        has_other_label: Whether one of those others got a confident box.
    """

    record: Record
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    merged: 'ImageResult | None' = None
    has_other_label: bool = False
