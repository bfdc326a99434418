# The shapes of mmdet's Sparse R-CNN R50 with 300 proposals, whose checkpoint --from can take.
_base_ = 'omdet_b.py'

model = dict(
    backbone=dict(
        _delete_=True,
        type='ResNet',
        depth=50,
        frozen_stages=1,
        init_cfg=dict(type='Pretrained', checkpoint='torchvision://resnet50'),
    ),
    neck=dict(in_channels=[256, 512, 1024, 2048]),
)

train_dataloader = dict(dataset=dict(sources=['coco']))
