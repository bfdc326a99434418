"""Pipeline steps that load a record and keep its words with it."""

import re
from collections.abc import Callable, Sequence

from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import PackDetInputs, RandomFlip
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import HorizontalBoxes

from mmdet_omdet.formats import load_image

TASK_KEYS = ('text', 'phrases', 'caption', 'negatives', 'not_exhaustive', 'data_set', 'record')
SIDE = re.compile(r'(?<![a-z])(left|right)(most)?(?![a-z])', re.IGNORECASE)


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
    """``RandomFlip``, except where the caption or an object's name says left or right."""

    def transform(self, results: dict) -> dict:
        """Flip, unless that would make the words wrong."""
        names = [results['text'][i] for i in set(results['gt_bboxes_labels'].tolist()) if i >= 0]
        phrases = [results.get('phrases', {}).get(name, '') for name in names]
        if SIDE.search(' '.join([results.get('caption', ''), *names, *phrases])):
            return results | dict(flip=False, flip_direction=None)
        return super().transform(results)
