"""Run a crowded image again where the caps of a stock detector's config cut it off."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from mmdet.structures import DetDataSample
from mmengine.config import ConfigDict
from torch import Tensor, nn

from mmdet_omdet.models.crowds import CONFIDENT_SCORE, FULL, note_too_few
from mmdet_omdet.progress import note

FACTORS = (4, 16, 64)
CANDIDATES_PER_OBJECT = 10  # Before NMS, and among an RPN's proposals, an object comes many times.
MOST_PROPOSALS = 16_000  # Their pooled features take most of a gigabyte.
# Boxes that together cover an image this often are an untrained model's, not a crowd.
MOST_LAYERS = 4

Cap = tuple[Any, str]
"""A head, and a key of its ``test_cfg``."""


def follow_crowds(model: Any) -> None:
    """From now on, raise the model's caps for each image that needs it.

    ``test_cfg.raise_caps=False`` in its config keeps them.
    """
    is_wanted = (getattr(model, 'test_cfg', None) or {}).get('raise_caps', True)
    if is_wanted and _after_forward not in model._forward_hooks.values():
        model.register_forward_hook(_after_forward, with_kwargs=True)


def _after_forward(model: Any, args: tuple, kwargs: dict, samples: Any) -> None:
    if kwargs.get('mode') == 'predict':
        caps = _Caps(model)
        for image, sample in zip(args[0] if args else kwargs['inputs'], samples, strict=True):
            if caps.final and 'pred_instances' in sample:
                _complete(model, caps, image, sample)


class _Caps:
    """The limits of a model's heads, and what they become when raised by a factor.

    Attributes:
        final, candidates: The limits on detections, and on the boxes that they are chosen from.
        queries: A limit that only training could raise, in DETRs and Sparse R-CNN.
    """

    def __init__(self, model: Any) -> None:
        rpn = getattr(model, 'rpn_head', None)
        self.queries = getattr(model, 'num_queries', None) or getattr(rpn, 'num_proposals', None)
        self.final: dict[Cap, int] = {}
        self.candidates: dict[Cap, int] = {}
        for head in model.children():
            config = getattr(head, 'test_cfg', None)
            for key in ('max_per_img', 'topk', 'nms_pre'):
                if isinstance(config, Mapping) and (config.get(key) or 0) > 0:
                    kind = self.candidates if head is rpn or key == 'nms_pre' else self.final
                    kind[head, key] = config[key]

    def raised(self, factor: int, cells: int) -> dict[Cap, int]:
        """No more detections than queries, or than the ``cells`` of the finest map."""
        most = dict.fromkeys(self.final, self.queries or cells)
        most |= {cap: MOST_PROPOSALS for cap in self.candidates if cap[1] == 'max_per_img'}
        return {
            cap: max(own, min(own * factor, most.get(cap, own * factor)))
            for cap, own in (self.final | self.candidates).items()
        }

    def room(self, limits: dict[Cap, int]) -> int:
        """How many objects can be found under these limits."""
        return min(
            n if cap in self.final else n // CANDIDATES_PER_OBJECT for cap, n in limits.items()
        )


def _complete(model: Any, caps: _Caps, image: Tensor, sample: DetDataSample) -> None:
    cells = image[0].numel() // 16
    limits = caps.raised(1, cells)
    for factor in FACTORS:
        wider = caps.raised(factor, cells)
        if len(_confident(sample)) < caps.room(limits) or wider == limits:
            break
        limits = wider
        with _set_to(limits):
            sample.pred_instances = model.predict(image[None], [sample])[0].pred_instances
        boxes = _confident(sample)
        height, width = sample.ori_shape[:2]
        if (boxes[:, 2:] - boxes[:, :2]).prod(1).sum() > MOST_LAYERS * height * width:
            break
    found, most = len(_confident(sample)), min(limits[cap] for cap in caps.final)
    if caps.queries and found >= FULL * caps.queries:
        note_too_few(caps.queries, is_dense=False)
    elif found >= most:
        _note_cut_off()


@cache
def _note_cut_off() -> None:
    note('Some images have more detections than this detector can keep. Cut them into tiles.')


def _confident(sample: DetDataSample) -> Tensor:
    found = sample.pred_instances
    return found.bboxes[found.scores >= CONFIDENT_SCORE]


@contextmanager
def _set_to(limits: dict[Cap, int]) -> Iterator[None]:
    usual: dict[nn.Module, Any] = {head: head.test_cfg for head, _ in limits}
    try:
        for (head, key), limit in limits.items():
            head.test_cfg = ConfigDict({**head.test_cfg, key: limit})
        yield
    finally:
        for head, config in usual.items():
            head.test_cfg = config
