# Fine-tunes the detector of the Hugging Face hub that --from names, head and all.
_base_ = '_base_/finetuning.py'

needs_start = True
model = dict(type='HubDetector')

# The detector's own image processor does the resizing.
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='TextSafeFlip', prob=0.5),
    dict(type='IfTimeAllows', passes=20, transform=dict(type='RandomZoom', prob=0.5)),
    dict(type='PackDetInputs'),
]
test_pipeline = [dict(type='LoadImageFromFile'), dict(type='PackDetInputs')]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
custom_hooks = [dict(type='OmDetHook'), dict(type='AugmentationHook')]

# DETR's rates. The class layers have new classes to learn.
optim_wrapper = dict(
    type='OptimWrapper',
    optimizer=dict(type='AdamW', lr=1e-4, weight_decay=1e-4),
    clip_grad=dict(max_norm=0.1),
    paramwise_cfg=dict(
        bypass_duplicate=True,
        custom_keys={
            **{
                key: dict(lr_mult=0.1)
                for key in ('backbone', 'conv_encoder', 'vision_model', '.vit.')
            },
            **{
                key: dict(lr_mult=10) for key in ('labels_classifier', 'class_embed.', 'score_head')
            },
        },
    ),
)
find_unused_parameters = True
