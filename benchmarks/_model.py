"""A checkpoint to time the commands with. One step of training changes no time."""

from pathlib import Path

from _photos import write_photos

from mmdet_omdet.apis.train import train


def write_model(folder: Path, config: str = 'omdet_nano') -> Path:
    """Return the work dir. It has 80 labels, and its config in a folder of its own."""
    data = write_photos(folder / 'training data', 8)
    options = {f'{split}_dataloader.num_workers': 0 for split in ('train', 'val')}
    settings = dict(data=[data], steps=1, batch_size=1, cfg_options=options)
    return train(config, work_dir=folder / 'run', **settings).work_dir
