"""The pipeline step that makes a small image large enough for a detector."""

import mmcv
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from mmdet_omdet.datasets.transforms import GREY


@TRANSFORMS.register_module()
class PadSmall(BaseTransform):
    """Pad each side to at least ``side`` pixels. As in a batch, ``img_shape`` stays the image's."""

    def __init__(self, side: int) -> None:
        self.side = side

    def transform(self, results: dict) -> dict:
        """Extend ``img`` to the right and downwards. ``border`` tells CenterNet where it lies."""
        height, width = results['img'].shape[:2]
        shape = max(height, self.side), max(width, self.side)
        padded = mmcv.impad(results['img'], shape=shape, pad_val=GREY)
        return results | dict(img=padded, border=(0, height, 0, width))
