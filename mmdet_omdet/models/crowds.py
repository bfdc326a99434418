"""How many queries an image needs: one finds one object at most."""

import math
from functools import cache

from torch import Tensor

from mmdet_omdet.progress import note

QUERIES_PER_OBJECT = 2
MOST_QUERIES = 4096
# An image is crowded if even its weakest proposal scores the first. Every cell that scores the
# second then gets a query.
CROWDED_SCORE, PROMISING_SCORE = 0.35, 0.15
# Learned proposals have no score. They are too few if this share of them ends above the threshold.
FULL, CONFIDENT_SCORE = 0.8, 0.3


def queries_for(objects: int, usual: int) -> int:
    """The least multiple of the ``usual`` count that has room for so many objects."""
    count = usual * math.ceil(QUERIES_PER_OBJECT * objects / usual)
    return max(usual, min(count, MOST_QUERIES))


def cells_in_need(cell_logits: Tensor, chosen: Tensor) -> Tensor:
    """(R,) how many queries each crowded task should have, and zero for the others."""
    scores = cell_logits.amax(2).sigmoid()
    is_crowded = scores.gather(1, chosen).amin(1) >= CROWDED_SCORE
    return is_crowded * (scores >= PROMISING_SCORE).sum(1)


def queries_in_need(logits: Tensor) -> Tensor:
    """The same for learned proposals, by the last block's (R, N, k) logits."""
    confident = (logits.amax(2).sigmoid() >= CONFIDENT_SCORE).sum(1)
    return (confident >= FULL * logits.shape[1]) * confident * QUERIES_PER_OBJECT


@cache
def note_too_few(count: int, is_dense: bool) -> None:
    """Say once that a model cannot have more queries."""
    other = '' if is_dense else ', or train omdet_nano or omdet_gpu, which add queries as needed'
    note(f'Some images have too many objects for {count:,} queries. Cut them into tiles{other}.')
