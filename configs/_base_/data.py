# Loaders without data: a config or --data fills `sources`, with paths or names from datasets.yaml.
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='TaskSampler', max_labels=80),
    dict(
        type='RandomChoiceResize',
        scales=[(1333, side) for side in range(480, 801, 32)],
        keep_ratio=True,
    ),
    dict(type='TextSafeFlip', prob=0.5),
    dict(type='PackDetInputs'),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(1333, 800), keep_ratio=True),
    dict(
        type='PackDetInputs',
        meta_keys=('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'text'),
    ),
]

train_dataloader = dict(
    batch_size=5,
    num_workers=4,
    sampler=dict(type='MixtureSampler'),
    batch_sampler=dict(type='AspectRatioBatchSampler'),
    dataset=dict(type='OmDetMixture', sources=[], split='auto-train', pipeline=train_pipeline),
)
val_dataloader = dict(
    batch_size=4,
    num_workers=4,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='OmDetMixture', sources=[], split='auto-val', pipeline=test_pipeline, test_mode=True
    ),
)
test_dataloader = val_dataloader | dict(dataset=val_dataloader['dataset'] | dict(split='auto-test'))

val_evaluator = dict(type='OmDetMetric')
test_evaluator = dict(type='OmDetMetric')
val_cfg = dict(type='ValLoop')
test_cfg = dict(type='TestLoop')
