import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models.task_modules import FocalLossCost
from mmdet.registry import TASK_UTILS
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData
from support.tiny_omdet import instances, sample
from torchvision.ops import box_convert, box_iou, generalized_box_iou

from mmdet_omdet.formats import ANY_CLASS
from mmdet_omdet.models.loss import SetLoss
from mmdet_omdet.models.matching import DEFAULT_ASSIGNER, TaskFocalCost


def set_loss(**options):
    with DefaultScope.overwrite_default_scope('mmdet'):
        return SetLoss([TASK_UTILS.build(DEFAULT_ASSIGNER)], **options)


def random_boxes(*shape):
    corner = torch.rand(*shape, 2) * 40
    return torch.cat([corner, corner + 2 + torch.rand(*shape, 2) * 20], -1)


def focal(logit, is_object):
    score = 1 / (1 + math.exp(-logit))
    if is_object:
        return -0.25 * (1 - score) ** 2 * math.log(score)
    return -0.75 * score**2 * math.log(1 - score)


def by_trying_every_matching(boxes, logits, image):
    """Eq. 6 for one image and stage, before the division by the number of objects."""
    truth, logits = image.gt_instances, logits[:, : len(image.text)].tolist()
    ours, theirs = (
        box_convert(b, 'xyxy', 'cxcywh') / torch.tensor([96, 64] * 2) for b in (boxes, truth.bboxes)
    )
    gious = generalized_box_iou(boxes, truth.bboxes)

    def total(queries):
        objects = set(zip(queries, truth.labels.tolist(), strict=True))
        loss = sum(
            2 * focal(logit, (query, label) in objects)
            for query, row in enumerate(logits)
            for label, logit in enumerate(row)
        )
        for target, query in enumerate(queries):
            loss += 5 * (ours[query] - theirs[target]).abs().sum() + 2 * (1 - gious[query, target])
        return float(loss)

    return min(map(total, itertools.permutations(range(len(boxes)), len(truth))))


@given(st.integers(0, 999), st.integers(0, 3), st.integers(0, 3))
def test_the_loss_is_that_of_the_best_matching(seed, first, second):
    torch.manual_seed(seed)
    images = [
        sample(names, random_boxes(n).tolist(), torch.randint(len(names), (n,)).tolist())
        for names, n in ((['a', 'b', 'c'], first), (['d'], second))
    ]
    boxes, logits = random_boxes(2, 2, 4), torch.randn(2, 2, 4, 3)
    expected = sum(
        by_trying_every_matching(boxes[stage, index], logits[stage, index], image)
        for stage in range(2)
        for index, image in enumerate(images)
    )
    ours = sum(set_loss()(boxes, logits, images).values())
    assert ours.item() == pytest.approx(expected / max(first + second, 1), rel=1e-4)


def test_the_task_cost_equals_mmdets_focal_cost_and_survives_half_precision():
    logits, truth = torch.randn(6, 5) * 3, instances([[0, 0, 1, 1]] * 3, [4, 0, 4])
    ours = TaskFocalCost(weight=2)(InstanceData(scores=logits), truth)
    theirs = FocalLossCost(weight=2)(InstanceData(scores=logits), truth)
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)
    assert TaskFocalCost()(InstanceData(scores=(logits * 99).half()), truth).isfinite().all()


def gradients(image, matches=1, **options):
    """(3, 3): for a query on the object, one at the top right and one below it, and each label."""
    boxes = torch.tensor([[[[0.0, 0, 20, 16], [60, 0, 80, 20], [60, 40, 80, 60]]]])
    logits = torch.zeros(1, 1, 3, 3, requires_grad=True)
    set_loss(**options)(boxes, logits, [image], matches)['loss_cls'].backward()
    return logits.grad[0, 0]


def labelled(**meta):
    return sample(['a', 'b', 'c'], [[0, 0, 20, 20]], [0], **meta)


@pytest.mark.parametrize(('label', 'taught'), [(1, [1, 0, 1]), (ANY_CLASS, [0, 0, 0])])
def test_a_box_in_an_ignore_region_is_neither_positive_nor_negative(label, taught):
    image = labelled()
    image.ignored_instances = instances([[50, 0, 96, 30]], [label])
    assert gradients(image).sign().tolist() == [[-1, 1, 1], taught, [1, 1, 1]]


def test_a_class_that_was_not_checked_or_not_fully_labelled_is_never_background():
    image = labelled(negatives=(2,), not_exhaustive=(0,))
    assert gradients(image).sign().tolist() == [[-1, 0, 1], [0, 0, 1], [0, 0, 1]]


def test_an_object_can_be_matched_several_times():
    assert (gradients(labelled(), matches=2)[:, 0] < 0).sum() == 2


def test_with_quality_a_score_is_drawn_to_its_box_overlap():
    overlap = box_iou(torch.tensor([[0, 0, 20, 16]]), torch.tensor([[0, 0, 20, 20]])).item()
    assert gradients(labelled(), quality=True)[0, 0].item() == pytest.approx(2 * (0.5 - overlap))
