# The paper's OmDet-T, on the data of OmDet V1.
_base_ = 'omdet_b.py'

model = dict(backbone=dict(name='convnext_tiny.fb_in22k'))
