# Table 5: AP on COCO val2017.
_base_ = '../_base_/testing.py'

test_dataloader = dict(dataset=dict(sources=['coco']))
