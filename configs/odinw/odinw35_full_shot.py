# ODinW: fine-tunes the model given with --from on each task, and reports the mean.
_base_ = '../omdet_t.py'

separately = True
needs_start = True
total_batch_size = None
train_cfg = dict(max_epochs=12)
val_evaluator = dict(mean=True)
test_evaluator = val_evaluator

train_dataloader = dict(dataset=dict(sources=['odinw35']))
val_dataloader = dict(dataset=dict(sources=['odinw35']))
test_dataloader = val_dataloader
