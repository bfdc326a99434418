"""The augmentation of an mmdet config, on any data set and at any image size."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmcv.transforms import BaseTransform, Compose
from mmdet.registry import TRANSFORMS
from mmengine.registry import DefaultScope

# A run of fewer epochs does not see each image often enough to learn it by heart.
PASSES = 20
_PLAIN = ('Resize', 'Pad', 'FilterAnnotations')
# Steps that need nothing but an image and its boxes. Mirroring is left to ``TextSafeFlip``.
_RANDOM = (
    *('RandomResize', 'RandomChoiceResize', 'RandomCrop', 'RandomChoice', 'RandomAffine'),
    *('Expand', 'MinIoURandomCrop', 'RandomShift', 'PhotoMetricDistortion', 'YOLOXHSVRandomAug'),
    *('CachedMosaic', 'CachedMixUp'),
)
# These would need a wrapper around the data set.
_CACHED = dict(Mosaic='CachedMosaic', MixUp='CachedMixUp')
_IN_PIXELS = ('scale', 'scales', 'img_scale', 'size', 'border', 'crop_size')


def own_augmentation(pipelines: Sequence[Sequence[dict]], side: int) -> list[dict]:
    """The step, if any, that augments as these do for a model tested at this longest ``side``."""
    steps = [
        step | dict(type=_CACHED.get(step['type'], step['type']))
        for pipeline in pipelines
        for step in pipeline
    ]
    steps = [step for step in steps if step['type'] in _PLAIN + _RANDOM]
    if all(step['type'] in _PLAIN for step in steps):
        return []
    scaled = dict(type='ScaledSteps', transforms=steps, side=side)
    return [dict(type='IfTimeAllows', passes=PASSES, transform=scaled)]


@TRANSFORMS.register_module()
class ScaledSteps(BaseTransform):
    """Steps that were written for images of one longest ``side``, after a ``Resize`` to another."""

    def __init__(self, transforms: Sequence[dict], side: int) -> None:
        self.transforms, self.side = list(transforms), side
        self._built: dict[int, Compose] = {}

    def transform(self, results: dict) -> dict | None:
        """Apply the steps, with their sizes in pixels scaled as the image has been."""
        side = max(results['scale'])
        if side not in self._built:
            with DefaultScope.overwrite_default_scope('mmdet'):
                self._built[side] = Compose(_scaled(self.transforms, side / self.side))
        return self._built[side](results)


def _scaled(value: Any, factor: float, in_pixels: bool = False) -> Any:
    if isinstance(value, Mapping):
        is_relative = str(value.get('crop_type')).startswith('relative')
        return {
            key: _scaled(item, factor, key in _IN_PIXELS and not is_relative)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(_scaled(item, factor, in_pixels) for item in value)
    return round(value * factor) if in_pixels and isinstance(value, int) else value
