# The paper's OmDet-B (sections 4.1 and 4.2), on the data of OmDet V1.
_base_ = ['_base_/runtime.py', '_base_/data.py']

model = dict(
    type='OmDet',
    data_preprocessor=dict(
        type='DetDataPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
        non_blocking=True,
    ),
    backbone=dict(type='TimmBackbone', name='convnext_base.fb_in22k', norm_outputs=True),
    neck=dict(type='FPN', out_channels=256, num_outs=4),
    rpn_head=dict(type='EmbeddingRPNHead', num_proposals=300, proposal_feature_channel=256),
    roi_head=dict(
        type='OmDetHead',
        num_blocks=6,
        max_labels=80,
        text_encoder=dict(type='TextEncoder', tower='openai/clip-vit-base-patch16'),
    ),
    test_cfg=dict(rcnn=dict(max_per_img=300)),
)

train_dataloader = dict(dataset=dict(sources=['omdet_v1']))
val_dataloader = dict(dataset=dict(sources=['coco']))
test_dataloader = dict(dataset=dict(sources=['coco']))

total_batch_size = 40
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=5e-5, weight_decay=1e-4, fused=True),
    clip_grad=dict(max_norm=1),
)
train_cfg = dict(
    type='ScheduleLoop',
    max_epochs=36,
    val_interval=1,
    schedule=dict(warmup=0.001, decay_at=(0.7, 0.9)),
)
