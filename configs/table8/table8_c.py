# Table 8, OmDet-C. Measure it with the odinw35 configs.
_base_ = '../omdet_t.py'

train_dataloader = dict(dataset=dict(sources=['coco']))
