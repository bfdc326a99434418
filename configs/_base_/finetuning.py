# How a model of a zoo is fine-tuned: for the Det-LogME paper's 12 epochs, at batch 2.
# mmdet_omdet/finetuning adds the model, its optimiser, the data and the pipelines.
_base_ = ['runtime.py', 'data.py']

train_dataloader = dict(batch_size=2, num_workers=2)
val_dataloader = dict(num_workers=2)
test_dataloader = dict(num_workers=2)
train_cfg = dict(
    type='ScheduleLoop',
    max_epochs=12,
    val_interval=1,
    schedule=dict(warmup=0.05, decay_at=(8 / 12, 11 / 12)),
)
