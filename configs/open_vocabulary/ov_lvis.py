# Table 12: trains on the common and frequent classes; APr is that of the unseen rare ones.
_base_ = '../omdet_b.py'

train_dataloader = dict(dataset=dict(sources=['ov_lvis']))
val_dataloader = dict(dataset=dict(sources=['ov_lvis']))
test_dataloader = val_dataloader
