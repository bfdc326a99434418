"""Join the processes that torchrun, mim or Slurm started."""

import os
from contextlib import nullcontext
from unittest import mock

import torch
from mmengine.config import Config
from mmengine.dist import init_dist, is_distributed


def join_processes(config: Config, launcher: str = 'none') -> None:
    """Start the process group if there is one, and record the launcher in the config."""
    if launcher == 'none' and 'LOCAL_RANK' in os.environ and 'WORLD_SIZE' in os.environ:
        launcher = 'pytorch'
    config.launcher = launcher
    if launcher == 'none' or is_distributed():
        return
    options = dict(config.get('env_cfg', {}).get('dist_cfg', {}))
    on_gpu = torch.cuda.is_available()
    if not on_gpu:
        options['backend'] = 'gloo'
    # mmengine selects a GPU even where there is none.
    with nullcontext() if on_gpu else mock.patch('torch.cuda.set_device'):
        init_dist(launcher, **options)
