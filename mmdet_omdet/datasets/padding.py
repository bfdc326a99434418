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
        """Extend ``img`` to the right and downwards."""
        shape = tuple(max(own, self.side) for own in results['img'].shape[:2])
        return results | dict(img=mmcv.impad(results['img'], shape=shape, pad_val=GREY))
