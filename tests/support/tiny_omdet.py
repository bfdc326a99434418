"""Small OmDet models and batches."""

import copy
from functools import cache

import torch
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData

from mmdet_omdet.apis.configs import load_config
from mmdet_omdet.models.text_tower import TextTower

TOWER = 'sentence-transformers/all-MiniLM-L6-v2'
CLIP_TOWER = 'google/owlvit-base-patch32'
LEARNED = {
    'rpn_head': dict(
        _delete_=True, type='EmbeddingRPNHead', num_proposals=12, proposal_feature_channel=96
    ),
    'roi_head.dense_proposals': None,
}
VARIANTS = {
    'dense proposals': {},
    'learned proposals': LEARNED,
    'shallow': LEARNED | {'roi_head.fusion': 'shallow', 'roi_head.num_blocks': 1},
    'cross-attention': {'roi_head.block.interaction': 'cross_attention', 'roi_head.num_blocks': 3},
}
shared_tower = cache(TextTower)
shipped = cache(load_config)


def build(config):
    """A model from its config, with one text tower for the whole test run."""
    with DefaultScope.overwrite_default_scope('mmdet'):
        model = MODELS.build(config)
    if (encoder := getattr(model.roi_head, 'text_encoder', None)) and encoder.tower.name:
        encoder.tower = shared_tower(encoder.tower.name)
    return model


def tiny_model(changes=None, scatter=True):
    """An untrained omdet_nano. ``scatter`` makes its blocks move boxes, as trained ones do."""
    config = Config(copy.deepcopy(shipped('omdet_nano').model).to_dict())
    config.merge_from_dict({'backbone.pretrained': False, **copy.deepcopy(changes or {})})
    torch.manual_seed(0)
    model = build(config._cfg_dict)
    if model.with_rpn:
        model.rpn_head.init_weights()
    for name, parameter in model.named_parameters():
        if scatter and name.endswith('fc_reg.weight'):
            torch.nn.init.normal_(parameter, std=0.05)
    return model


def instances(boxes, labels):
    boxes = torch.tensor(boxes, dtype=torch.float32).view(-1, 4)
    return InstanceData(bboxes=boxes, labels=torch.tensor(labels, dtype=torch.long))


def sample(text, boxes=(), labels=(), shape=(64, 96), **meta):
    meta = dict(img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0), text=text) | meta
    return DetDataSample(metainfo=meta, gt_instances=instances(boxes, labels))


def batch(*samples):
    """Each sample with an image of noise that depends only on its size and ``seed``."""
    images = [
        torch.randint(
            256, (3, *s.img_shape), generator=torch.Generator().manual_seed(s.get('seed', 0))
        ).to(torch.uint8)
        for s in samples
    ]
    return dict(inputs=images, data_samples=[s.clone() for s in samples])


@torch.no_grad()
def predict(model, *samples):
    return [result.pred_instances for result in model.eval().test_step(batch(*samples))]


def losses(model, *samples):
    return model.train()(**model.data_preprocessor(batch(*samples), True), mode='loss')
