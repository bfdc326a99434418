import pytest
import torch
from mmdet.registry import MODELS
from mmengine import DefaultScope

from mmdet_omdet.zoo.class_rows import with_classes

THEIRS = ('cat', 'Fire Truck', 'dog')
MAP, POOLED = torch.rand(1, 4, 2, 2), torch.rand(5, 4, 7, 7)
ANCHORS = dict(type='AnchorGenerator', scales=[2], ratios=[1, 2], strides=[8])
YOLO = dict(type='YOLOAnchorGenerator', base_sizes=[[(4, 4), (8, 8)]], strides=[8])
# Each head, and its outputs as (..., classes and others), with the place of the first class.
HEADS = {
    'anchors': (
        dict(type='RetinaHead', in_channels=4, feat_channels=4, anchor_generator=ANCHORS),
        lambda head: head([MAP])[0][0].movedim(1, -1).unflatten(-1, (2, -1)),
        0,
    ),
    'background': (
        dict(type='Shared2FCBBoxHead', in_channels=4, fc_out_channels=8),
        lambda head: head(POOLED)[0],
        0,
    ),
    'a box for each class': (
        dict(type='Shared2FCBBoxHead', in_channels=4, fc_out_channels=8),
        lambda head: head(POOLED)[1].view(5, -1, 4).mT,
        0,
    ),
    'classes last': (
        dict(
            type='YOLOV3Head',
            **dict(in_channels=[4], out_channels=[4], featmap_strides=[8], anchor_generator=YOLO),
        ),
        lambda head: head([MAP])[0][0].movedim(1, -1).unflatten(-1, (2, -1)),
        5,
    ),
}


@pytest.mark.parametrize('ours', [('fire_truck', 'cat'), ('dog', 'emu', 'cat')])
@pytest.mark.parametrize('layout', HEADS)
@torch.no_grad()
def test_a_class_answers_as_its_namesake_did_and_a_new_one_as_their_mean(layout, ours):
    config, outputs, first = HEADS[layout]

    def build(count):
        with DefaultScope.overwrite_default_scope('mmdet'):
            return torch.nn.ModuleDict(dict(head=MODELS.build(config | dict(num_classes=count))))

    old, new = build(3).eval(), build(len(ours)).eval()
    new.load_state_dict(with_classes(old.state_dict(), THEIRS, ours, build))
    before, classes, after = outputs(old.head).tensor_split([first, first + 3], -1)
    known = dict(zip(('cat', 'fire_truck', 'dog'), classes.unbind(-1), strict=True))
    wanted = torch.stack([known.get(name, classes.mean(-1)) for name in ours], -1)
    torch.testing.assert_close(outputs(new.head), torch.cat([before, wanted, after], -1))
