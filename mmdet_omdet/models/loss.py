"""The set prediction loss (Eq. 6), for all blocks and images at once."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from mmdet.models.task_modules import HungarianAssigner
from mmdet.structures import DetDataSample, SampleList
from mmdet.structures.bbox import bbox_overlaps, bbox_xyxy_to_cxcywh
from mmdet.utils import reduce_mean
from mmengine.dist import get_world_size
from torch import Tensor

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.records import ANY_CLASS
from mmdet_omdet.models.boxes import iou
from mmdet_omdet.models.matching import match
from mmdet_omdet.ops.host_values import sent

ALPHA = 0.25  # the focal loss's weight of objects, against background
INSIDE = 0.5  # share of a predicted box that must lie in an ignore region


def require_finite(values: Tensor, samples: SampleList) -> None:
    """Stop training, naming the images of the batch, unless all values are finite."""
    if not values.isfinite().all():
        images = ', '.join(str(sample.get('img_path')) for sample in samples)
        raise UserError(
            f'The loss is not finite on these images: {images}. Check their boxes, or lower the '
            "learning rate, which is the config's optim_wrapper.optimizer.lr."
        )


@dataclass
class SetLoss:
    """Focal, L1 and GIoU losses on matched pairs, divided by the object count of all ranks.

    Attributes:
        assigners: One for each stage; the last also serves any further stages.
        quality: Teach a score to tell how well its box fits, not only that it is the match.
    """

    assigners: Sequence[HungarianAssigner]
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
        device = boxes.device
        pairs = match(
            self.assigners, *(match_on or (boxes.detach(), logits.detach())), samples, matches
        )
        stage, image, query, target = sent(pairs, device)
        truth = torch.cat([sample.gt_instances.bboxes for sample in samples])
        labels = torch.cat([sample.gt_instances.labels for sample in samples])
        count = reduce_mean(boxes.new_full((), len(truth) * matches))
        # One object in all, however many ranks share the batch.
        count = count.clamp(min=1 / get_world_size())

        # Flat indices, whose gradient needs no sorting.
        matched = (stage * boxes.shape[1] + image) * boxes.shape[2] + query
        found, truth = boxes.flatten(0, 2).index_select(0, matched), truth[target]
        sizes = sent([sample.img_shape[::-1] * 2 for sample in samples], device)[image]
        l1 = (bbox_xyxy_to_cxcywh(found - truth) / sizes).abs().sum()
        giou = (1 - iou(found, truth, generalised=True)).sum()

        positives = matched * logits.shape[3] + labels[target]
        taught = _taught(boxes.detach(), logits.shape[3], samples)
        taught.view(-1).index_fill_(0, positives, False)
        background = _focal(logits, 1 - ALPHA).mul(taught).sum()
        objects = self._object_loss(
            logits.flatten().index_select(0, positives), found.detach(), truth
        )
        return {
            'loss_cls': self.cls_weight * (background + objects) / count,
            'loss_l1': self.l1_weight * l1 / count,
            'loss_giou': self.giou_weight * giou / count,
        }

    def _object_loss(self, logits: Tensor, boxes: Tensor, truth: Tensor) -> Tensor:
        if not self.quality:
            return _focal(-logits, ALPHA).sum()
        return F.binary_cross_entropy_with_logits(logits, iou(boxes, truth), reduction='sum')


def _focal(logits: Tensor, weight: float) -> Tensor:
    """The focal loss where the target is 0; where it is 1, that of the negated logits."""
    return weight * logits.sigmoid().square() * F.softplus(logits)


def _taught(boxes: Tensor, width: int, samples: SampleList) -> Tensor:
    """(S, B, N, k): where an unmatched prediction may be taught that it is background."""
    complete = sent(torch.stack([_complete(width, sample) for sample in samples]), boxes.device)
    taught = complete[None, :, None].repeat(len(boxes), 1, boxes.shape[2], 1)
    for image, sample in enumerate(samples):
        if regions := sample.get('ignored_instances'):
            inside = bbox_overlaps(boxes[:, image].flatten(0, 1), regions.bboxes, 'iof') > INSIDE
            labels = regions.labels[:, None]
            applies = (labels == torch.arange(width, device=boxes.device)) | (labels == ANY_CLASS)
            taught[:, image] &= (inside.float() @ applies.float() == 0).view(len(boxes), -1, width)
    return taught


def _complete(width: int, sample: DetDataSample) -> Tensor:
    """(k,) on the CPU: the labels of which the image is known to have no further object."""
    labels = torch.arange(width)
    complete = labels < len(sample.text)
    if sample.get('negatives') is not None:
        verified = [*sample.negatives, *sample.gt_instances.labels.tolist()]
        complete &= torch.isin(labels, labels.new_tensor(verified))
    complete[list(sample.get('not_exhaustive', ()))] = False
    return complete
