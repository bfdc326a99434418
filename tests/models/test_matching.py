import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models.task_modules.coders.delta_xywh_bbox_coder import delta2bbox
from mmdet.structures.bbox import bbox_overlaps
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData
from support.tiny_omdet import sample

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.boxes import iou, refine
from mmdet_omdet.models.matching import DEFAULT_ASSIGNER, match, stage_assigners


def random_boxes(*shape):
    corner = torch.rand(*shape, 2) * 40
    return torch.cat([corner, corner + torch.rand(*shape, 2) * 20], -1)


def assigners(*configs):
    with DefaultScope.overwrite_default_scope('mmdet'):
        return stage_assigners([dict(assigner=config) for config in configs])


@given(st.integers(0, 999), st.lists(st.integers(0, 7), min_size=1, max_size=3), st.integers(1, 2))
def test_the_pairs_are_those_of_mmdets_assigner_at_each_stage(seed, counts, matches):
    torch.manual_seed(seed)
    images = [
        sample('abc', random_boxes(n).tolist(), torch.randint(3, (n,)).tolist()) for n in counts
    ]
    boxes, logits = random_boxes(3, len(counts), 6), torch.randn(3, len(counts), 6, 3)
    by_class = dict(type='HungarianAssigner', match_costs=DEFAULT_ASSIGNER['match_costs'][:2])
    first, later = assigners(by_class, DEFAULT_ASSIGNER)
    expected = set()
    for stage, assigner in enumerate([first, later, later]):
        for index, image in enumerate(images):
            truth = image.gt_instances[torch.arange(counts[index]).repeat_interleave(matches)]
            found = InstanceData(bboxes=boxes[stage, index], scores=logits[stage, index])
            owners = assigner.assign(found, truth, image.metainfo).gt_inds.tolist()
            expected |= {
                (stage, index, query, sum(counts[:index]) + (owner - 1) // matches)
                for query, owner in enumerate(owners)
                if owner
            }
    pairs = match([first, later], boxes, logits, images, matches)
    assert set(map(tuple, pairs.T.tolist())) == expected


def test_an_assigner_that_is_not_one_to_one_is_refused():
    with pytest.raises(UserError, match='HungarianAssigner'):
        assigners(dict(type='MaxIoUAssigner', pos_iou_thr=0.5, neg_iou_thr=0.5))


@given(st.integers(0, 999))
def test_the_box_arithmetic_is_mmdets(seed):
    torch.manual_seed(seed)
    first, second, deltas = random_boxes(5), random_boxes(7), torch.randn(5, 4) * 3
    for mode in ('iou', 'giou'):
        ours = iou(first[:, None], second, generalised=mode == 'giou')
        torch.testing.assert_close(ours, bbox_overlaps(first, second, mode))
    theirs = delta2bbox(first, deltas, stds=(0.5, 0.5, 1, 1), clip_border=False)
    torch.testing.assert_close(refine(first, deltas), theirs, atol=1e-3, rtol=1e-5)
