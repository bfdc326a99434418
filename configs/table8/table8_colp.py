# Table 8, OmDet-COLP. Measure it with the odinw35 configs.
_base_ = '../omdet_t.py'

train_dataloader = dict(dataset=dict(sources=['coco', 'objects365', 'lvis', 'phrasecut']))
