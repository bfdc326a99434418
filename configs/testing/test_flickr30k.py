# Table 6: Recall@1, 5 and 10 on Flickr30k val.
_base_ = '../_base_/testing.py'

test_dataloader = dict(dataset=dict(sources=['flickr30k']))
