# An OmDet on Google's OWL-ViT B/32. It finds things by name before any training.
_base_ = 'omdet_nano.py'

detects_untrained = True
model = dict(
    data_preprocessor=dict(mean=[122.771, 116.746, 104.094], std=[68.501, 66.632, 70.323]),
    backbone=dict(
        _delete_=True, type='OwlBackbone', name='google/owlvit-base-patch32', pretrained=True
    ),
    neck=None,
    roi_head=dict(
        type='OpenHead',
        dim=128,
        strides=(8, 16, 32),
        detail_channels=(64, 128, 256),
        text_encoder=dict(type='OwlTextEncoder', tower='google/owlvit-base-patch32'),
        block=dict(feedforward_channels=512),
        dense_proposals=dict(
            type='OwlProposals',
            token_channels=768,
            scorer_channels=512,
            logit_shift=0.6,
            num_queries=100,
            matches=1,
        ),
    ),
    test_cfg=dict(rcnn=dict(max_per_img=300, nms_threshold=0.6)),
)

resize = dict(type='Resize', scale=(768, 768), keep_ratio=True, interpolation='bicubic')
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='TaskSampler', max_labels=80),
    resize,
    # Each new view of an image runs the frozen layers again, so it needs time for so many passes.
    dict(type='IfTimeAllows', passes=4, transform=dict(type='TextSafeFlip', prob=0.5)),
    dict(type='IfTimeAllows', passes=20, transform=dict(type='RandomZoom', prob=0.5)),
    dict(type='PackDetInputs'),
]
test_pipeline = [dict(type='LoadImageFromFile'), resize, _base_.test_pipeline[-1]]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader

custom_hooks = [dict(type='OmDetHook'), dict(type='FrozenPassHook')]
optim_wrapper = dict(optimizer=dict(lr=3e-3, weight_decay=0.1))
# A few images are soon learned by heart.
train_cfg = dict(validate_first=True, save_minutes=2, most_epochs=30)
