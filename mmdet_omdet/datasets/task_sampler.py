"""Task sampling (section 3.2 of the paper)."""

import random
from collections.abc import Sequence

import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.records import ANY_CLASS

PER_BOX_KEYS = ('gt_bboxes', 'gt_bboxes_labels', 'gt_ignore_flags')


@TRANSFORMS.register_module()
class TaskSampler(BaseTransform):
    """Give a training image a random task, and keep only the boxes that it asks for.

    Detection: the size k is uniform on 1 to min(K, size of the vocabulary). If the image has more
    classes, a random k stay; if fewer, absent classes of its own data set fill the task, in a
    federated set only those verified as absent. Grounding: the caption's phrases are filled up
    to K with phrases of other captions.

    Reads ``text``, the data set's class names, and replaces it with the task's.

    Args:
        max_labels: K.
    """

    def __init__(self, max_labels: int = 80) -> None:
        self.max_labels = max_labels

    def transform(self, results: dict) -> dict:
        """Draw the task of one image."""
        if 'text' not in results:
            raise UserError(
                'TaskSampler was not told the names of the classes. Add '
                "custom_hooks = [dict(type='OmDetHook')] to the config."
            )
        if results.get('caption') is not None:
            results['text'] += self._other_phrases(results)
            return results

        names, labels = results['text'], results['gt_bboxes_labels']
        present = np.unique(labels[results['gt_ignore_flags'] == 0]).tolist()
        task = self._draw(len(names), present, results.get('negatives'))
        incomplete = set(results.get('not_exhaustive', ()))
        if not task:
            # Nothing is known of this image, so it gets a label of which nothing is taught.
            task = [random.randrange(len(names))]
            incomplete = set(task)

        gone = ANY_CLASS - 1
        renumber = np.full(len(names) + 1, gone)
        renumber[task], renumber[ANY_CLASS] = np.arange(len(task)), ANY_CLASS
        results['gt_bboxes_labels'] = renumber[labels]
        keep = results['gt_bboxes_labels'] != gone
        text = tuple(names[label] for label in task)
        phrases = results.get('phrases', {})
        results.update(
            {key: results[key][keep] for key in PER_BOX_KEYS},
            text=text,
            phrases={name: phrases[name] for name in text if name in phrases},
            negatives=None,
            not_exhaustive=tuple(i for i, label in enumerate(task) if label in incomplete),
        )
        return results

    def _draw(self, classes: int, present: list[int], absent: Sequence[int] | None) -> list[int]:
        size = random.randint(1, min(self.max_labels, classes))
        if size <= len(present):
            return random.sample(present, size)
        pool = range(classes) if absent is None else absent
        drawn = random.sample(pool, min(size, len(pool)))
        return [*present, *(label for label in drawn if label not in present)][:size]

    def _other_phrases(self, results: dict) -> tuple[str, ...]:
        entities, caption = results['entities'], results['caption'].casefold()
        wanted = max(self.max_labels - len(results['text']), 0)
        drawn = random.sample(range(len(entities)), min(2 * self.max_labels, len(entities)))
        # "a man" is no negative for a caption that says "A man", whichever entity it came from.
        others = (entities[index] for index in drawn)
        absent = (p for p in others if p not in results['text'] and p.casefold() not in caption)
        return tuple(absent)[:wanted]
