"""The classification term of the matching cost (Eq. 6), over each image's own labels."""

from typing import Any

import torch.nn.functional as F
from mmdet.models.task_modules.assigners.match_cost import FocalLossCost
from mmdet.registry import TASK_UTILS
from mmengine.structures import InstanceData
from torch import Tensor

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
