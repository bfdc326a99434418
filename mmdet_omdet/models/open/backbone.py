"""The frozen part of the open OmDet: OWL's image tower, and a small network for fine detail."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS
from torch import Tensor

from mmdet_omdet.models.backbone import TimmBackbone, ZooBackbone
from mmdet_omdet.models.map_memo import MapMemo
from mmdet_omdet.zoo.building import skipping_initialisation
from mmdet_omdet.zoo.owl import OwlImageTower, OwlShape, owl_files


@MODELS.register_module()
class OwlBackbone(ZooBackbone):
    """Gives maps of strides 8, 16 and 32, and then the three outputs of ``OwlImageTower`` as maps.

    Each image runs alone and without its padding, so it gives the same in any batch.

    Args:
        name: An OWL-ViT or OWLv2 on the hub, or its folder.
        detail: The timm model for the fine maps. It sees the image at half its size.
        shape: The fields of ``OwlShape``; read from the hub if omitted.

    Attributes:
        memo: Set during training, to run each image only once.
    """

    def __init__(
        self,
        name: str,
        detail: str = 'resnet18.a1_in1k',
        pretrained: bool = True,
        shape: dict | None = None,
    ) -> None:
        super().__init__()
        self.shape = OwlShape(**shape) if shape else owl_files(name)[0]
        with skipping_initialisation():
            self.tower = OwlImageTower(self.shape)
        if pretrained:
            self.tower.load(owl_files(name)[1])
        self.detail = TimmBackbone(detail, (1, 2, 3), pretrained)
        self.memo: MapMemo | None = None
        self.requires_grad_(False)

    def stored_config(self, config: dict[str, Any]) -> dict[str, Any]:
        return config | dict(shape=asdict(self.shape))

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """Zeros stand where an image is padded."""
        strides = (8, 16, 32, *[self.shape.patch_size] * 3)
        own = map(_unpadded, images)
        outputs = [
            self.memo.of(self.describe, one) if self.memo else self.describe(one) for one in own
        ]
        return tuple(
            _stacked(level, [side // stride for side in images.shape[2:]])
            for level, stride in zip(zip(*outputs, strict=True), strides, strict=True)
        )

    @torch.no_grad()
    def describe(self, image: Tensor) -> list[Tensor]:
        """The (H, W, C) maps of one image, as they are kept: all but the boxes in float16."""
        pixels = image[None].contiguous(memory_format=torch.channels_last)
        grid = [side // self.shape.patch_size for side in image.shape[1:]]
        fine = [level[0].permute(1, 2, 0) for level in self.detail(F.avg_pool2d(pixels, 2))]
        *coarse, boxes = (part[0].unflatten(0, grid) for part in self.tower(pixels))
        return [*(level.half() for level in (*fine, *coarse)), boxes]


def _unpadded(image: Tensor) -> Tensor:
    """Less the rows and columns of 32 pixels that are zero, as no normalised pixel is."""
    if torch.onnx.is_in_onnx_export():
        return image
    is_filled = image[:, ::32, ::32].ne(0).any(0)
    rows, columns = (max(int(is_filled.any(axis).sum()), 1) for axis in (1, 0))
    return image[:, : 32 * rows, : 32 * columns]


def _stacked(maps: Sequence[Tensor], size: Sequence[int]) -> Tensor:
    """(B, C, *size) in float32, channels-last."""
    margins = [(0, 0, 0, size[1] - own.shape[1], 0, size[0] - own.shape[0]) for own in maps]
    padded = [F.pad(own.float(), margin) for own, margin in zip(maps, margins, strict=True)]
    return torch.stack(padded).permute(0, 3, 1, 2)
