# Our recipe for one GPU: OmDet-T, with what makes omdet_nano learn fast.
_base_ = 'omdet_t.py'

model = dict(
    backbone=dict(out_indices=(1, 2, 3)),
    neck=dict(num_outs=3),
    rpn_head=None,
    roi_head=dict(
        num_blocks=3,
        strides=(8, 16, 32),
        dense_proposals=dict(num_queries=300),
        loss=dict(quality=True),
    ),
    test_cfg=dict(rcnn=dict(nms_threshold=0.7)),
)

train_dataloader = dict(batch_size=8, num_workers=8, dataset=dict(sources=[]))
val_dataloader = dict(dataset=dict(sources=[]))
test_dataloader = val_dataloader

total_batch_size = None
optim_wrapper = dict(
    optimizer=dict(lr=2e-4), paramwise_cfg=dict(custom_keys={'backbone.body': dict(lr_mult=0.25)})
)
train_cfg = dict(max_epochs=12, schedule=dict(warmup=0.05, decay_at=(), linear_from=0.4))
