# The 13-task ODinW.
_base_ = 'odinw35_zero_shot.py'

test_dataloader = dict(dataset=dict(sources=['odinw13']))
