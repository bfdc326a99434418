import os
import socket
import subprocess
import sys

import pytest
import torch
from support import layouts
from support.runs import train, train_arguments

from mmdet_omdet.apis.configs import shipped_configs
from mmdet_omdet.zoo.checkpoint import Checkpoint

pytestmark = pytest.mark.usefixtures('float32')
# Without random tasks, flips or Adam's rescaling, two ways to form a batch must take one step.
PLAIN_CONFIG = """
_base_ = {base!r}
pipeline = [dict(type='LoadRecord'), dict(type='PackDetInputs')]
train_dataloader = dict(dataset=dict(pipeline=pipeline))
optim_wrapper = dict(optimizer=dict(_delete_=True, type='SGD', lr=0.01), clip_grad=None)
train_cfg = dict(schedule=dict(warmup=0, linear_from=None))
"""


@pytest.fixture
def config(tmp_path):
    text = PLAIN_CONFIG.format(base=str(shipped_configs()['omdet_nano']))
    return layouts.write_file(tmp_path / 'plain.py', text)


@pytest.fixture
def data(tmp_path):
    return layouts.yolo(tmp_path / 'data', count=2)


def weights(work_dir):
    return Checkpoint.read(work_dir / 'model.pth').state_dict


def free_port():
    with socket.create_server(('127.0.0.1', 0)) as server:
        return server.getsockname()[1]


def under_torchrun(arguments, _):
    place = ['--master-addr=127.0.0.1', f'--master-port={free_port()}', '--nproc-per-node=2']
    return [subprocess.Popen([sys.executable, '-m', 'torch.distributed.run', *place, *arguments])]


def under_slurm(arguments, folder):
    """What srun does: one process for each task, told its place through the environment."""
    layouts.write_file(folder / 'scontrol', '#!/bin/sh\necho 127.0.0.1\n').chmod(0o755)
    job = dict(SLURM_NTASKS='2', SLURM_NODELIST='localhost', MASTER_PORT=str(free_port()))
    job.update(PATH=f'{folder}:{os.environ["PATH"]}', OMP_NUM_THREADS='1')
    return [
        subprocess.Popen(
            [sys.executable, *arguments, '--launcher', 'slurm'],
            env=os.environ | job | dict(SLURM_PROCID=task, SLURM_LOCALID=task),
        )
        for task in '01'
    ]


@pytest.mark.parametrize('launch', [under_torchrun, under_slurm])
def test_two_ranks_one_without_boxes_train_as_one_process(launch, config, data, tmp_path):
    (data / 'train' / 'labels' / 'train_000.txt').write_text('')
    once = dict(config=config, steps=1)
    arguments = [*train_arguments(tmp_path / 'two', data, **once), '--batch-size', 2]
    processes = launch(['-m', 'mmdet_omdet', *map(str, arguments)], tmp_path)
    train(tmp_path / 'one', data, **once)
    train(tmp_path / 'half', data, options=['--batch-size', 1], **once)
    assert [process.wait(200) for process in processes] == [0] * len(processes)
    one, two, half = (weights(tmp_path / name) for name in ('one', 'two', 'half'))
    torch.testing.assert_close(two, one, atol=2e-5, rtol=0)
    assert max((one[key] - half[key]).abs().max() for key in one) > 1e-3


def test_accumulated_gradients_equal_those_of_the_whole_batch(config, data, tmp_path):
    halves = ['--cfg-options', 'train_dataloader.batch_size=1', 'total_batch_size=2']
    train(tmp_path / 'halves', data, config=config, steps=2, options=halves)
    train(tmp_path / 'whole', data, config=config, steps=1)
    torch.testing.assert_close(
        weights(tmp_path / 'halves'), weights(tmp_path / 'whole'), atol=2e-5, rtol=0
    )
