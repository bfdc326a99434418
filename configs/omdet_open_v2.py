# omdet_open on OWLv2 B/16, whose image tower has six times the patches. For a GPU.
_base_ = 'omdet_open.py'

start = 'google/owlv2-base-patch16-ensemble'
model = dict(backbone=dict(name=start), roi_head=dict(text_encoder=dict(tower=start)))

resize = _base_.resize | dict(scale=(960, 960))
train_pipeline = [*_base_.train_pipeline[:2], resize, *_base_.train_pipeline[3:]]
test_pipeline = [_base_.test_pipeline[0], resize, _base_.test_pipeline[-1]]
train_dataloader = dict(dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(dataset=dict(pipeline=test_pipeline))
test_dataloader = val_dataloader
