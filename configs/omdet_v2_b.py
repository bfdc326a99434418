# The paper's OmDet V2-B: with grounding data, and without any image of COCO or LVIS.
_base_ = 'omdet_b.py'

train_dataloader = dict(dataset=dict(sources=['omdet_v2']))
