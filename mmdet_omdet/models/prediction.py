"""Ask the head for any number of labels: by shortlisting them first, or in chunks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from mmdet.structures import SampleList
from mmdet.utils import InstanceList
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from mmdet_omdet.models.cascade import Cascade, Scene
from mmdet_omdet.models.crowds import MOST_QUERIES, cells_in_need, note_too_few, queries_in_need
from mmdet_omdet.models.dense_proposals import Cells
from mmdet_omdet.models.postprocess import detections
from mmdet_omdet.models.task import Task, Wording, chunked_tasks
from mmdet_omdet.ops.host_values import sent

# Queries refined at once. A CPU is fastest while they fit its cache.
QUERIES_AT_ONCE = {'cpu': 600, 'other': 9600}
GUESSING_BLOCKS = 2
# Per log of a label's rank for a query, or one object's runners-up would fill the shortlist.
RANK_PENALTY = 2


@dataclass
class Questions:
    """The R tasks of a batch, as tensors.

    Attributes:
        requests: Each with the index of its image. An image's second one is its merged list.
        tasks_per_request: The tasks of a request follow each other.
        label_ids: (R, k) the position of each label in its request; -1 at the padding.
        words: What ``TextEncoder.words`` gives.
    """

    requests: Sequence[tuple[int, Wording]]
    tasks_per_request: list[int]
    label_ids: Tensor
    words: tuple[Tensor, ...]

    def of_request(self, index: int) -> 'Questions':
        """The tasks of one request, which still name its image's place in the batch."""
        parts = (self.label_ids, *self.words)
        ids, *words = (part.split(self.tasks_per_request)[index] for part in parts)
        return Questions([self.requests[index]], [len(ids)], ids, tuple(words))


def questions(head: Cascade, requests: Sequence[tuple[int, Wording]]) -> Questions:
    """An image whose labels are to be shortlisted gets one task that holds them all."""
    is_shortlisted = head.shortlist and all(request.caption is None for _, request in requests)
    by_request = [
        chunked_tasks(image, request, len(request.names) if is_shortlisted else head.max_labels)
        or [Task(image, (next(iter(head.text_encoder.rows)),), (-1,))]  # All are unknown.
        for image, request in requests
    ]
    tasks = [task for own in by_request for task in own]
    ids = pad_sequence([torch.tensor(task.label_ids) for task in tasks], True, -1)
    words = head.text_encoder.words(tasks)
    return Questions(requests, list(map(len, by_request)), sent(ids, words[0].device), words)


def answer(head: Cascade, scene: Scene, words: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Tensors in, tensors out, and no size that depends on their values.

    Returns:
        (R, N, S + 1, 4) each query's box at the start and after each block, the last block's
        (R, N, k) logits, and (R,) how many queries a crowded task needs.
    """
    words = head.narrowed(scene, words)
    images, _, _, labels, padding = words
    if labels.shape[1] > head.max_labels:
        # The likeliest labels become the task. All are still scored, which keeps the rare finds.
        kept = _first_guess(head, scene, words).topk(head.max_labels).indices.sort().values
        task = labels.take_along_dim(kept[..., None], 1), padding.gather(1, kept)
        words = (images, *task, labels, padding)
    return _run(head, scene, words)


def crowded(head: Cascade, asked: Questions, found: Sequence[Tensor]) -> dict[int, int]:
    """The requests that should be asked again, each with a larger number of queries."""
    count = found[1].shape[1]
    more: dict[int, int] = {}
    most = MOST_QUERIES if head.dense else count
    for index, own in enumerate(found[2].cpu().split(asked.tasks_per_request)):
        if (needed := int(own.max())) > most:
            note_too_few(most, head.dense is not None)
        if min(needed, most) > count:
            more[index] = min(needed, most)
    return more


def report(
    head: Cascade, asked: Questions, found: Sequence[Tensor], samples: SampleList, rescale: bool
) -> InstanceList:
    """The detections for each request, from what ``answer`` gave."""
    test_cfg = dict(max_per_img=300) | dict(head.test_cfg)
    if head.dense:  # More queries keep more detections.
        test_cfg['max_per_img'] *= math.ceil(found[1].shape[1] / head.dense.num_queries)
    parts = (part.split(asked.tasks_per_request) for part in (*found[:2], asked.label_ids))
    return [
        detections(trails, logits, label_ids, request, samples[image], test_cfg, rescale)
        for trails, logits, label_ids, (image, request) in zip(*parts, asked.requests, strict=True)
    ]


def by_image(asked: Questions, results: InstanceList) -> InstanceList:
    """Each image's detections. Those for its merged list become their ``merged``."""
    own: dict[int, InstanceData] = {}
    for (image, _), found in zip(asked.requests, results, strict=True):
        if own.setdefault(image, found) is not found:
            own[image].set_metainfo(dict(merged=found))
    return list(own.values())


def _run(
    head: Cascade, scene: Scene, words: Sequence[Tensor], depth: int | None = None
) -> tuple[Tensor, ...]:
    step = max(1, QUERIES_AT_ONCE['cpu' if words[0].is_cpu else 'other'] // scene.queries)
    trails, logits, needs = [], [], []
    for some in zip(*(part.split(step) for part in words), strict=True):
        stages = head(scene, head.text_encoder.embed(*some), depth)
        trails.append(stages.boxes.permute(1, 2, 0, 3))
        logits.append(stages.logits[-1])
        if stages.cell_logits is None or stages.chosen is None:
            needs.append(queries_in_need(logits[-1]))
        else:
            needs.append(cells_in_need(stages.cell_logits, stages.chosen))
    return torch.cat(trails), torch.cat(logits), torch.cat(needs)


def _first_guess(head: Cascade, scene: Scene, words: Sequence[Tensor]) -> Tensor:
    """(R, k) how likely each label is: by the dense cells, or else by a few blocks."""
    images, tokens, token_padding, *labels = words
    # Cells need no task. Blocks score all labels well enough under any task of the usual size.
    count = 1 if isinstance(scene.start, Cells) else head.max_labels
    words = (images, tokens[:, :count], token_padding[:, :count], *labels)
    if isinstance(scene.start, Cells):
        assert head.dense is not None
        return head.dense.logits(scene.start, head.text_encoder.embed(*words)).amax(1)
    logits = _run(head, scene, words, GUESSING_BLOCKS)[1]
    best, ids = logits.topk(count)
    best = best - RANK_PENALTY * torch.arange(1, count + 1, device=best.device).log()
    unlisted = torch.full_like(logits[:, 0], -torch.inf)
    return unlisted.scatter_reduce(1, ids.flatten(1), best.flatten(1), 'amax')
