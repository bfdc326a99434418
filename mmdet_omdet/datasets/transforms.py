"""Pipeline steps that load a record and keep its words with it."""

import re
from collections.abc import Callable, Sequence

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import PackDetInputs, RandomFlip
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes

from mmdet_omdet.datasets.task_sampler import PER_BOX_KEYS
from mmdet_omdet.formats import load_image

TASK_KEYS = ('text', 'phrases', 'caption', 'negatives', 'not_exhaustive', 'data_set', 'record')
LOADING_STEPS = ('LoadImageFromFile', 'LoadRecord', 'LoadAnnotations')
SIDE = re.compile(r'(?<![a-z])((left|right)(most)?|[lr])(?![a-z])', re.IGNORECASE)
GREY = (114, 114, 114)


def carry_task(steps: Sequence[Callable]) -> None:
    """Make the pipeline's packing step pass the task on, whatever ``meta_keys`` it was given."""
    for step in steps:
        if isinstance(step, PackDetInputs):
            step.meta_keys = tuple(dict.fromkeys((*step.meta_keys, *TASK_KEYS)))


@TRANSFORMS.register_module()
class LoadRecord(BaseTransform):
    """Load a record's image, with the decoder that every command uses, and its boxes."""

    def transform(self, results: dict) -> dict:
        """Add the keys of mmdet's ``LoadImageFromFile`` and ``LoadAnnotations``."""
        record = results['record']
        image = load_image(record)
        results.update(
            img=image,
            img_shape=image.shape[:2],
            ori_shape=image.shape[:2],
            gt_bboxes=HorizontalBoxes(record.boxes),
            gt_ignore_flags=record.ignored,
        )
        return results


@TRANSFORMS.register_module()
class TextSafeFlip(RandomFlip):
    """``RandomFlip``, except where the caption or an object's name says left, right, L or R."""

    def transform(self, results: dict) -> dict:
        """Flip, unless that would make the words wrong."""
        names = [results['text'][i] for i in set(results['gt_bboxes_labels'].tolist()) if i >= 0]
        phrases = [results.get('phrases', {}).get(name, '') for name in names]
        if SIDE.search(' '.join([results.get('caption', ''), *names, *phrases])):
            return results | dict(flip=False, flip_direction=None)
        return super().transform(results)


@TRANSFORMS.register_module()
class IfTimeAllows(BaseTransform):
    """A step that is skipped until ``FrozenPassHook`` finds time for ``passes`` over the data."""

    def __init__(self, transform: dict, passes: float) -> None:
        self.step, self.passes, self.is_on = TRANSFORMS.build(transform), passes, False

    def transform(self, results: dict) -> dict:
        """Apply the step, if it is on."""
        return self.step(results) if self.is_on else results


@TRANSFORMS.register_module()
class RandomZoom(BaseTransform):
    """Zoom and shift the picture within its frame, so that a batch needs no more padding.

    Unlike mmdet's ``RandomAffine``, it zooms about the centre, and an object that is mostly cut
    off becomes an ignore region. An image with a caption stays whole, since its words may refer
    to anything in it.

    Args:
        most: The zoom lies between this and its inverse.
        shift: The largest shift, as a share of each side.
    """

    def __init__(self, prob: float = 0.5, most: float = 1.25, shift: float = 0.1) -> None:
        self.prob, self.most, self.shift = prob, most, shift

    def transform(self, results: dict) -> dict:
        """Move ``img`` and ``gt_bboxes``."""
        if results.get('caption') is not None or np.random.random() >= self.prob:
            return results
        height, width = results['img_shape']
        zoom = self.most ** np.random.uniform(-1, 1)
        offset = ((1 - zoom) / 2 + np.random.uniform(-self.shift, self.shift, 2)) * (width, height)
        # OpenCV counts from the centre of the first pixel, and boxes from its corner.
        matrix = np.column_stack([zoom * np.eye(2), offset + (zoom - 1) / 2])
        results['img'] = cv2.warpAffine(results['img'], matrix, (width, height), borderValue=GREY)

        boxes = results['gt_bboxes']
        boxes.rescale_((zoom, zoom))
        boxes.translate_(offset.tolist())
        whole = boxes.areas.numpy()
        boxes.clip_((height, width))
        seen = boxes.areas.numpy()
        results['gt_ignore_flags'] = results['gt_ignore_flags'] | (seen < whole / 2)
        for key in PER_BOX_KEYS:
            results[key] = results[key][seen > 0]
        return results
