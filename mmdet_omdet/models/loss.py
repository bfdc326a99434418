"""The set prediction loss (Eq. 6), for all blocks and images at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from mmdet.models.task_modules import BaseAssigner
from mmdet.structures import DetDataSample, SampleList
from mmdet.structures.bbox import bbox_overlaps, bbox_xyxy_to_cxcywh
from mmdet.utils import reduce_mean
from mmengine.dist import get_world_size
from mmengine.structures import InstanceData
from torch import Tensor
from torchvision.ops import sigmoid_focal_loss

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.records import ANY_CLASS

INSIDE = 0.5  # share of a predicted box that must lie in an ignore region


def require_finite(values: Tensor, samples: SampleList) -> None:
    """Stop training, naming the images of the batch, unless all values are finite."""
    if not values.isfinite().all():
        images = ', '.join(str(sample.get('img_path')) for sample in samples)
        raise UserError(
            f'The loss is not finite on these images: {images}. Check their boxes, or lower the '
            'learning rate (--cfg-options optim_wrapper.optimizer.lr=...).'
        )


@dataclass
class SetLoss:
    """Focal, L1 and GIoU losses on matched pairs, divided by the object count of all ranks.

    Attributes:
        assigners: One for each stage; the last also serves any further stages.
        quality: Teach a score to tell how well its box fits, not only that it is the match.
    """

    assigners: Sequence[BaseAssigner]
    cls_weight: float = 2.0
    l1_weight: float = 5.0
    giou_weight: float = 2.0
    quality: bool = False

    def __call__(
        self,
        boxes: Tensor,
        logits: Tensor,
        samples: SampleList,
        matches: int = 1,
        match_on: tuple[Tensor, Tensor] | None = None,
    ) -> dict[str, Tensor]:
        """Sum the loss over S stages.

        Args:
            boxes: (S, B, N, 4) corners in pixels.
            logits: (S, B, N, k) over each image's own labels.
            matches: How many predictions are matched to each object.
            match_on: Boxes and logits that stand in for the predictions in matching.
        """
        require_finite(boxes.detach().sum() + logits.detach().sum(), samples)
        match_on = match_on or (boxes.detach(), logits.detach())
        stage, image, query, target = self._match(*match_on, samples, matches)
        truth = torch.cat([sample.gt_instances.bboxes for sample in samples])
        labels = torch.cat([sample.gt_instances.labels for sample in samples])
        count = reduce_mean(boxes.new_tensor(len(truth) * matches))
        # One object in all, however many ranks share the batch.
        count = count.clamp(min=1 / get_world_size())

        found, truth = boxes[stage, image, query], truth[target]
        sizes = boxes.new_tensor([sample.img_shape[::-1] * 2 for sample in samples])[image]
        l1 = (bbox_xyxy_to_cxcywh(found - truth) / sizes).abs().sum()
        giou = (1 - bbox_overlaps(found, truth, 'giou', is_aligned=True)).sum()

        positives = (stage, image, query, labels[target])
        taught = torch.stack(
            [_taught(boxes[:, i].detach(), logits.shape[3], s) for i, s in enumerate(samples)], 1
        )
        taught[positives] = False
        background = sigmoid_focal_loss(logits, torch.zeros_like(logits))
        objects = self._object_loss(logits[positives], found.detach(), truth)
        return {
            'loss_cls': self.cls_weight * ((background * taught).sum() + objects) / count,
            'loss_l1': self.l1_weight * l1 / count,
            'loss_giou': self.giou_weight * giou / count,
        }

    def _object_loss(self, logits: Tensor, boxes: Tensor, truth: Tensor) -> Tensor:
        if not self.quality:
            return sigmoid_focal_loss(logits, torch.ones_like(logits), reduction='sum')
        overlaps = bbox_overlaps(boxes, truth, is_aligned=True)
        return F.binary_cross_entropy_with_logits(logits, overlaps, reduction='sum')

    def _match(self, boxes: Tensor, logits: Tensor, samples: SampleList, matches: int) -> Tensor:
        """(4, pairs): stage, image, query, and the object's index in the whole batch."""
        device = boxes.device
        if len(boxes) > 1:
            # One transfer, instead of a wait for the device at every stage of every image.
            boxes, logits = boxes.cpu(), logits.cpu()
        pairs, first = [], 0
        for image, sample in enumerate(samples):
            truth = InstanceData(
                bboxes=sample.gt_instances.bboxes.to(boxes).repeat_interleave(matches, 0),
                labels=sample.gt_instances.labels.to(boxes.device).repeat_interleave(matches),
            )
            for stage in range(len(boxes)):
                predicted = InstanceData(bboxes=boxes[stage, image], scores=logits[stage, image])
                assigner = self.assigners[min(stage, len(self.assigners) - 1)]
                assigned = assigner.assign(predicted, truth, {'img_shape': sample.img_shape})
                query = assigned.gt_inds.nonzero()[:, 0]
                target = first + (assigned.gt_inds[query] - 1) // matches
                place = query.new_tensor([[stage], [image]]).expand(2, len(query))
                pairs.append(torch.cat([place, query[None], target[None]]))
            first += len(sample.gt_instances)
        return torch.cat(pairs, 1).to(device)


def _taught(boxes: Tensor, width: int, sample: DetDataSample) -> Tensor:
    """(S, N, k): where an unmatched prediction may be taught that it is background."""
    labels = torch.arange(width, device=boxes.device)
    complete = labels < len(sample.text)
    if sample.get('negatives') is not None:
        verified = torch.cat([labels.new_tensor(sample.negatives), sample.gt_instances.labels])
        complete &= torch.isin(labels, verified)
    complete[list(sample.get('not_exhaustive', ()))] = False
    regions = sample.get('ignored_instances')
    if not regions:
        return complete.expand(*boxes.shape[:2], width)
    inside = bbox_overlaps(boxes.flatten(0, 1), regions.bboxes, 'iof') > INSIDE
    applies = (regions.labels[:, None] == labels) | (regions.labels[:, None] == ANY_CLASS)
    excused = (inside.float() @ applies.float()) > 0
    return complete & ~excused.view(*boxes.shape[:2], width)
