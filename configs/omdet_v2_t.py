# The paper's OmDet V2-T.
_base_ = 'omdet_t.py'

train_dataloader = dict(dataset=dict(sources=['omdet_v2']))
