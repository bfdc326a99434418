# Table 5: AP, APr, APc and APf on LVIS minival.
_base_ = '../_base_/testing.py'

test_dataloader = dict(dataset=dict(sources=['lvis_minival']))
