# The standard detector for images of more than 512 pixels.
_base_ = 'standard_detector.py'

model = dict(
    backbone=dict(width=128),
    roi_head=dict(
        dim=128,
        num_blocks=2,
        text_encoder=dict(tower_dim=128),
        block=dict(feedforward_channels=512),
        dense_proposals=dict(num_queries=300),
    ),
    test_cfg=dict(rcnn=dict(max_per_img=300)),
)
