# The 13-task ODinW.
_base_ = 'odinw35_full_shot.py'

train_dataloader = dict(dataset=dict(sources=['odinw13']))
val_dataloader = dict(dataset=dict(sources=['odinw13']))
test_dataloader = val_dataloader
