"""How many queries an image needs: one finds one object at most."""

import math
from functools import cache

from torch import Tensor

from mmdet_omdet.progress import note

QUERIES_PER_OBJECT = 2
MOST_QUERIES = 4096
CONFIDENT_SCORE = 0.3  # the default threshold of detections
CONFIDENT_LOGIT = math.log(CONFIDENT_SCORE / (1 - CONFIDENT_SCORE))
FULL = 0.8  # With this share of confident queries, an image probably has more objects.


def queries_for(objects: int, usual: int) -> int:
    """The least multiple of the ``usual`` count that has room for so many objects."""
    count = usual * math.ceil(QUERIES_PER_OBJECT * objects / usual)
    return max(usual, min(count, MOST_QUERIES))


def found_objects(logits: Tensor) -> Tensor:
    """(R,) about how many objects each task has, by its (R, N, k) logits."""
    confident = (logits.amax(2) >= CONFIDENT_LOGIT).sum(1)
    return confident * (1 + (confident >= FULL * logits.shape[1]))


@cache
def note_too_few(count: int, is_dense: bool) -> None:
    """Say once that a model cannot have more queries."""
    other = '' if is_dense else ', or train omdet_nano or omdet_gpu, which add queries as needed'
    note(f'Some images have too many objects for {count:,} queries. Cut them into tiles{other}.')
