"""Match predictions to objects (Eq. 6), over each image's own labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmdet.models.task_modules import HungarianAssigner
from mmdet.models.task_modules.assigners.match_cost import FocalLossCost
from mmdet.registry import TASK_UTILS
from mmdet.structures import SampleList
from mmengine.structures import InstanceData
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from mmdet_omdet.errors import UserError

DEFAULT_ASSIGNER = dict(
    type='HungarianAssigner',
    match_costs=[
        dict(type='TaskFocalCost', weight=2.0),
        dict(type='BBoxL1Cost', weight=5.0, box_format='xywh'),
        dict(type='IoUCost', iou_mode='giou', weight=2.0),
    ],
)


@TASK_UTILS.register_module()
class TaskFocalCost(FocalLossCost):
    """A match cost for ``HungarianAssigner``: the focal loss of calling a query an object.

    ``pred_instances.scores`` are logits over the labels of that image's task, and
    ``gt_instances.labels`` index them. Only the objects' columns are read, so padding and the
    size of the task cost nothing, and the result is float32 whatever the logits are.
    """

    def __call__(
        self, pred_instances: InstanceData, gt_instances: InstanceData, *args: Any, **kwargs: Any
    ) -> Tensor:
        logits = pred_instances.scores[:, gt_instances.labels].float()
        scores = logits.sigmoid()
        as_object = self.alpha * (1 - scores) ** self.gamma * F.softplus(-logits)
        as_background = (1 - self.alpha) * scores**self.gamma * F.softplus(logits)
        return self.weight * (as_object - as_background)


def stage_assigners(train_cfg: dict | list[dict] | None) -> list[HungarianAssigner]:
    """One assigner for each stage that ``train_cfg`` lists; equal ones are one object."""
    stages = train_cfg if isinstance(train_cfg, list) else [train_cfg or {}]
    configs = [stage.get('assigner', DEFAULT_ASSIGNER) for stage in stages]
    built = [TASK_UTILS.build(config) for config in configs]
    if not all(isinstance(assigner, HungarianAssigner) for assigner in built):
        raise UserError('OmDetHead matches one to one, and so needs a HungarianAssigner.')
    return [built[configs.index(config)] for config in configs]


def match(
    assigners: Sequence[HungarianAssigner],
    boxes: Tensor,
    logits: Tensor,
    samples: SampleList,
    matches: int = 1,
) -> Tensor:
    """The pairs that ``assign`` would give, from one cost matrix per image for all its stages.

    Args:
        assigners: One for each stage; the last also serves any further stages.
        boxes, logits: (S, B, N, 4) and (S, B, N, k).
        matches: How many predictions each object gets.

    Returns:
        (4, pairs) on the CPU: stage, image, query, and the object's index in the whole batch.
    """
    stages, _, queries, _ = boxes.shape
    # The costs stay on the device: on a CPU whose cores are busy, its threads wait for each other.
    counts = [len(sample.gt_instances) for sample in samples]
    by_stage = [assigners[min(stage, len(assigners) - 1)] for stage in range(stages)]
    pairs = [np.zeros((4, 0), np.int64)]
    for image in np.flatnonzero(counts).tolist():
        truth, meta = samples[image].gt_instances, {'img_shape': samples[image].img_shape}
        predicted = InstanceData(
            bboxes=boxes[:, image].flatten(0, 1), scores=logits[:, image].flatten(0, 1)
        )
        costs = {
            assigner: torch.stack([c(predicted, truth, meta) for c in assigner.match_costs])
            .sum(0)
            .cpu()
            for assigner in set(by_stage)
        }
        for stage, assigner in enumerate(by_stage):
            cost = costs[assigner].numpy()[stage * queries : (stage + 1) * queries]
            query, copy = linear_sum_assignment(cost.repeat(matches, 1))
            target = sum(counts[:image]) + copy // matches
            pairs.append(np.stack(np.broadcast_arrays(stage, image, query, target)))
    return torch.from_numpy(np.concatenate(pairs, 1))
