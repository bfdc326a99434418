# ODinW with three images of each class; --seed chooses them.
_base_ = 'odinw35_full_shot.py'

train_dataloader = dict(dataset=dict(shots=3))
train_cfg = dict(max_iters=500)
