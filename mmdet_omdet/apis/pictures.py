"""Pictures of detections."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from mmengine.structures import InstanceData

from mmdet_omdet.formats.images.drawing import draw_boxes, draw_title
from mmdet_omdet.storage.atomic import atomic_path

PANEL_SIDE = 640
PANELS_IN_A_ROW = 4
TITLE_HEIGHT = 28
WHITE = (255, 255, 255)


def draw_detections(pixels: np.ndarray, found: InstanceData, score_thr: float = 0) -> np.ndarray:
    """A BGR image with its detections."""
    found = found[found.scores >= score_thr]
    return draw_boxes(pixels, found.bboxes.cpu().numpy(), found.label_names, found.scores.tolist())


def draw_blocks(pixels: np.ndarray, found: InstanceData) -> np.ndarray:
    """Where the detections' queries start, and where each block moves them (Figure 6)."""
    scale = min(PANEL_SIDE / max(pixels.shape[:2]), 1)
    small = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    stages = found.block_bboxes.cpu().numpy().swapaxes(0, 1) * scale
    return side_by_side(
        [draw_boxes(small, boxes, found.label_names) for boxes in stages],
        ['proposals', *(f'block {number}' for number in range(1, len(stages)))],
    )


def side_by_side(pictures: Sequence[np.ndarray], titles: Sequence[str]) -> np.ndarray:
    """Pictures of one size in rows, each under its title."""
    panels = []
    for picture, title in zip(pictures, titles, strict=True):
        panel = np.pad(picture, ((TITLE_HEIGHT, 4), (4, 4), (0, 0)), constant_values=255)
        panel[4:TITLE_HEIGHT, 4:-4] = draw_title(title, picture.shape[1], TITLE_HEIGHT - 4, WHITE)
        panels.append(panel)
    width = min(len(panels), PANELS_IN_A_ROW)
    panels += [np.full_like(panels[0], 255)] * (-len(panels) % width)
    return np.vstack([np.hstack(panels[i : i + width]) for i in range(0, len(panels), width)])


def save_picture(picture: np.ndarray, path: Path) -> None:
    """Write a BGR image in the format of the path's suffix."""
    with atomic_path(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, picture)[1].tobytes())
