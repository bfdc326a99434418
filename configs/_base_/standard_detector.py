# What a zoo's backbones are fine-tuned under: omdet_nano, which learns in a few hundred steps,
# without its language. mmdet_omdet/finetuning names the network, and sets the rates.
_base_ = '../omdet_nano.py'

model = dict(
    backbone=dict(_delete_=True, type='PretrainedPyramid', strides=(8, 16, 32), width=64),
    neck=None,
    roi_head=dict(
        dim=64,
        num_blocks=1,
        strides=(8, 16, 32),
        fusion='shallow',
        text_encoder=dict(tower=None, tower_dim=64),
        block=dict(feedforward_channels=256),
    ),
)
optim_wrapper = dict(paramwise_cfg=dict(custom_keys={'backbone.fpn': dict(lr_mult=1.0)}))
