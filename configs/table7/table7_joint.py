# Table 7, OmDet: four data sets at once.
_base_ = '../omdet_swin_t.py'

model = dict(backbone=dict(name='swin_tiny_patch4_window7_224.ms_in1k'))
train_cfg = dict(max_epochs=12)

train_dataloader = dict(dataset=dict(sources=['four_sets']))
val_dataloader = dict(dataset=dict(sources=['four_sets']))
test_dataloader = val_dataloader
