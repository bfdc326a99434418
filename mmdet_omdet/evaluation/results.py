"""What evaluation keeps of one image."""

from dataclasses import dataclass

import numpy as np

from mmdet_omdet.formats.records import Record


@dataclass
class ImageResult:
    """An image's truth, and its (n, 4) boxes, scores and labels, numbered as the record's."""

    record: Record
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
