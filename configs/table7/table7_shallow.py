# Table 7, OmDet-Shallow: the text only classifies.
_base_ = 'table7_joint.py'

model = dict(roi_head=dict(fusion='shallow'))
