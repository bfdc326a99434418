# Table 7, OmDet-Single: one model for each of the four data sets.
_base_ = 'table7_joint.py'

separately = True
