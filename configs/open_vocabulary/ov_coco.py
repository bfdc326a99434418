# Table 12: trains on 48 base classes, and reports AP50 on those and on 17 novel ones.
_base_ = '../omdet_b.py'

train_dataloader = dict(dataset=dict(sources=['ov_coco']))
val_dataloader = dict(dataset=dict(sources=['ov_coco']))
test_dataloader = val_dataloader
