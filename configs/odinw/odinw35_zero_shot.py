# ODinW without fine-tuning: omdet test MODEL --config odinw35_zero_shot
_base_ = '../_base_/testing.py'

test_dataloader = dict(dataset=dict(sources=['odinw35']))
test_evaluator = dict(mean=True)
