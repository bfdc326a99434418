# A config that only tests: the model and its test pipeline come from the checkpoint.
_base_ = ['runtime.py', 'data.py']

train_dataloader = None
val_dataloader = None
