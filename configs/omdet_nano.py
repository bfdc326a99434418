# Our recipe for a laptop CPU.
_base_ = 'omdet_b.py'

model = dict(
    backbone=dict(
        name='resnet18.a1_in1k',
        out_indices=(2, 3),
        frozen=('conv1', 'bn1', 'layer1'),
        norm_outputs=False,
    ),
    neck=dict(out_channels=96, num_outs=2, norm_cfg=dict(type='GN', num_groups=8)),
    rpn_head=None,
    roi_head=dict(
        dim=96,
        num_blocks=2,
        strides=(8, 16),
        text_encoder=dict(tower='sentence-transformers/all-MiniLM-L6-v2', num_heads=4),
        block=dict(
            num_heads=4, feedforward_channels=384, dynamic_channels=16, roi_size=5, num_reg_fcs=1
        ),
        dense_proposals=dict(num_queries=64),
        loss=dict(quality=True),
    ),
    test_cfg=dict(rcnn=dict(max_per_img=100, nms_threshold=0.7)),
)

train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='TaskSampler', max_labels=80),
    dict(type='Resize', scale=(320, 320), keep_ratio=True),
    dict(type='TextSafeFlip', prob=0.5),
    dict(type='RandomZoom', prob=0.5),
    dict(type='PackDetInputs'),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(320, 320), keep_ratio=True),
    _base_.test_pipeline[-1],
]
train_dataloader = dict(
    batch_size=4, num_workers=0, dataset=dict(sources=[], pipeline=train_pipeline)
)
val_dataloader = dict(num_workers=0, dataset=dict(sources=[], pipeline=test_pipeline))
test_dataloader = val_dataloader

total_batch_size = None
optim_wrapper = dict(
    optimizer=dict(type='MuonAdamW', lr=5e-3, betas=(0.9, 0.98)),
    paramwise_cfg=dict(
        custom_keys=dict(
            backbone=dict(lr_mult=0.06, orthogonal=False), prompt=dict(orthogonal=False)
        )
    ),
)
train_cfg = dict(
    minutes=5, save_minutes=1, schedule=dict(warmup=0.05, decay_at=(), linear_from=0.4)
)
