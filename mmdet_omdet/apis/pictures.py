"""Pictures of detections."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from mmengine.structures import InstanceData

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.images.drawing import draw_boxes
from mmdet_omdet.storage.atomic import atomic_path

PANEL_SIDE = 640
PANELS_IN_A_ROW = 4
TITLE_HEIGHT = 28
PAINTERS = 4
MOST_WAITING = 8


def draw_detections(pixels: np.ndarray, found: InstanceData, score_thr: float = 0) -> np.ndarray:
    """A BGR image with its detections."""
    found = found[found.scores >= score_thr]
    return draw_boxes(pixels, found.bboxes.cpu().numpy(), found.label_names, found.scores.tolist())


def draw_blocks(pixels: np.ndarray, found: InstanceData) -> np.ndarray:
    """Where the detections' queries start, and where each block moves them (Figure 6)."""
    if 'block_bboxes' not in found:
        raise UserError('Only an OmDet has blocks to show; leave out --blocks.')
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
        origin = (6, TITLE_HEIGHT - 9)
        panels.append(cv2.putText(panel, title, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0)))
    width = min(len(panels), PANELS_IN_A_ROW)
    panels += [np.full_like(panels[0], 255)] * (-len(panels) % width)
    return np.vstack([np.hstack(panels[i : i + width]) for i in range(0, len(panels), width)])


def save_picture(picture: np.ndarray, path: Path) -> None:
    """Write a BGR image in the format of the path's suffix."""
    with atomic_path(path) as partial:
        partial.write_bytes(cv2.imencode(path.suffix, picture)[1].tobytes())


class PictureFolder:
    """``out_dir``/vis, in which no picture replaces another of the same call, or an input.

    Threads draw and write while the model goes on. Leaving the ``with`` block waits for them.
    """

    def __init__(self, out_dir: str | Path, sources: Sequence[Path | np.ndarray]) -> None:
        self.folder = Path(out_dir).expanduser().resolve() / 'vis'
        folders = {source.parent for source in sources if isinstance(source, Path)}
        if any(folder.resolve() == self.folder for folder in folders):
            raise UserError(f'The pictures would replace images in {self.folder}. Change --out.')
        self._taken: set[str] = set()
        self._painters = ThreadPoolExecutor(PAINTERS)
        self._waiting: deque[Future] = deque()

    def __enter__(self) -> 'PictureFolder':
        return self

    def __exit__(self, error: type | None, *_: object) -> None:
        self._painters.shutdown()
        if error is None:
            self._wait_until(0)

    def save(
        self, source: Path | np.ndarray, draw: Callable[[], np.ndarray], tag: str = ''
    ) -> None:
        """Write the picture that ``draw`` gives, named after its image."""
        stem = (source.stem if isinstance(source, Path) else 'array') + tag
        name = stem if stem.casefold() not in self._taken else f'{stem}_{len(self._taken)}'
        self._taken.add(name.casefold())
        path = self.folder / f'{name}.jpg'
        self._waiting.append(self._painters.submit(lambda: save_picture(draw(), path)))
        self._wait_until(MOST_WAITING)

    def _wait_until(self, left: int) -> None:
        while len(self._waiting) > left:
            self._waiting.popleft().result()
