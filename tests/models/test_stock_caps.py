"""Real mmdet detectors, made thin, with weights that find an object wherever an image is white."""

import pytest
import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict, DefaultScope

from mmdet_omdet.models import crowds, stock_caps
from mmdet_omdet.models.interface import detector_of

SIDE, CELL = 320, 8
ANCHORS = dict(type='AnchorGenerator', scales=[1], ratios=[1], strides=[CELL])
NMS = dict(type='nms', iou_threshold=0.5)
FINAL = dict(score_thr=0.05, nms=NMS, max_per_img=100)


class Brightness(torch.nn.Module):
    def forward(self, images):
        return (torch.nn.functional.avg_pool2d(images[:, :1], CELL) / 255,)


@pytest.fixture(autouse=True)
def _nothing_said_yet():
    crowds.note_too_few.cache_clear()
    stock_caps._note_cut_off.cache_clear()


def build(**config):
    backbone = dict(type='ResNet', depth=18, base_channels=1, stem_channels=1)
    config = dict(backbone=backbone, data_preprocessor=dict(type='DetDataPreprocessor')) | config
    with DefaultScope.overwrite_default_scope('mmdet'):
        model = MODELS.build(ConfigDict(config)).eval().requires_grad_(False)
    model.backbone = Brightness()
    for parameter in model.parameters():
        parameter.zero_()
    return model


def like_white(layer):
    weights = layer.weight[0].view(-1)
    weights[len(weights) // 2] = 20
    layer.bias[0] = -10


def retinanet(**test_cfg):
    head = dict(in_channels=1, feat_channels=1, stacked_convs=0, anchor_generator=ANCHORS)
    head |= dict(type='RetinaHead', num_classes=1, loss_cls=dict(type='FocalLoss'))
    test_cfg = FINAL | dict(nms_pre=1000) | test_cfg
    model = build(type='RetinaNet', neck=None, bbox_head=head, test_cfg=test_cfg)
    like_white(model.bbox_head.retina_cls)
    return model


def faster_rcnn(proposals):
    layer = dict(type='RoIAlign', output_size=1, sampling_ratio=1)
    pool = dict(type='SingleRoIExtractor', roi_layer=layer, out_channels=1, featmap_strides=[CELL])
    head = dict(type='BBoxHead', with_avg_pool=True, in_channels=1, roi_feat_size=1, num_classes=1)
    rpn = dict(nms_pre=proposals, max_per_img=proposals, nms=NMS, min_bbox_size=0)
    model = build(
        type='FasterRCNN',
        rpn_head=dict(type='RPNHead', in_channels=1, feat_channels=1, anchor_generator=ANCHORS),
        roi_head=dict(type='StandardRoIHead', bbox_roi_extractor=pool, bbox_head=head),
        train_cfg=None,
        test_cfg=dict(rpn=rpn, rcnn=FINAL),
    )
    model.rpn_head.rpn_conv.weight[0, 0, 1, 1] = 1
    like_white(model.rpn_head.rpn_cls)
    like_white(model.roi_head.bbox_head.fc_cls)
    model.roi_head.bbox_head.fc_cls.bias[0] = -4.5  # A box's middle lies between four cells.
    return model


def batch(*counts):
    """Images with so many white cells, none of which touches another."""
    images = torch.zeros(len(counts), 3, 2 * SIDE, SIDE, dtype=torch.uint8)
    for image, count in zip(images, counts, strict=True):
        for n in range(count):
            row, column = (CELL * (1 + 2 * place) for place in divmod(n, SIDE // CELL // 2))
            image[:, row : row + CELL, column : column + CELL] = 255
    shape = images.shape[2:]
    facts = dict(img_shape=shape, ori_shape=shape, scale_factor=(1, 1), text=('dot',))
    return dict(inputs=list(images), data_samples=[DetDataSample(metainfo=facts) for _ in counts])


def counted(samples):
    return [int((sample.pred_instances.scores >= 0.3).sum()) for sample in samples]


@pytest.mark.parametrize('step', ['detect', 'test_step', 'val_step'])
def test_only_the_crowded_images_of_a_batch_are_run_again(step, capsys):
    model, runs = retinanet(), []
    model.backbone.register_forward_hook(lambda _, inputs, maps: runs.append(len(inputs[0])))
    detector = detector_of(detector_of(model).model, ['dot'])
    run = detector.predict if step == 'detect' else getattr(model, step)
    assert counted(run(batch(99, 300, 700))) == [99, 300, 700]
    assert runs == [3, 1, 1, 1]
    assert (model.bbox_head.test_cfg.max_per_img, model.bbox_head.test_cfg.nms_pre) == (100, 1000)
    assert 'Some images' not in capsys.readouterr().err


def test_a_config_may_keep_its_caps():
    assert counted(detector_of(retinanet(raise_caps=False), ['dot']).predict(batch(300))) == [100]


def test_too_few_proposals_are_raised_too():
    model = faster_rcnn(proposals=60)
    (cut_off,) = counted(model.test_step(batch(200)))
    (whole,) = counted(detector_of(model, ['dot']).predict(batch(200)))
    unlimited = faster_rcnn(proposals=5000)
    unlimited.roi_head.test_cfg['max_per_img'] = 5000
    assert cut_off <= 60 and [whole] == counted(unlimited.test_step(batch(200))) and whole >= 200


def test_a_cap_that_cannot_rise_far_enough_is_said_once(capsys):
    detector = detector_of(retinanet(max_per_img=2), ['dot'])
    assert counted(detector.predict(batch(300, 300))) == [128, 128]
    assert capsys.readouterr().err.count('more detections than') == 1


def test_a_detr_gives_all_its_queries_and_says_once_that_it_has_no_more(capsys):
    attention = dict(embed_dims=8, num_heads=1, batch_first=True)
    layer = dict(self_attn_cfg=attention, ffn_cfg=dict(embed_dims=8, feedforward_channels=8))
    model = build(
        type='DETR',
        num_queries=30,
        neck=dict(type='ChannelMapper', in_channels=[1], out_channels=8, kernel_size=1),
        encoder=dict(num_layers=1, layer_cfg=layer),
        decoder=dict(num_layers=1, layer_cfg=layer | dict(cross_attn_cfg=attention)),
        positional_encoding=dict(num_feats=4),
        bbox_head=dict(type='DETRHead', num_classes=1, embed_dims=8),
        test_cfg=dict(max_per_img=10),
    )
    assert counted(detector_of(model, ['dot']).predict(batch(0, 0))) == [30, 30]
    assert capsys.readouterr().err.count('too many objects for 30 queries') == 1
