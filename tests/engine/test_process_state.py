import multiprocessing
import random
import resource
import warnings

import cv2
import numpy as np
import torch
from mmengine.logging import MMLogger
from mmengine.registry import DefaultScope
from support import layouts
from support.runs import thin_config

from mmdet_omdet.apis.test import test as measure
from mmdet_omdet.apis.train import train
from mmdet_omdet.engine import runner

DEMANDS = """
env_cfg = dict(
    cudnn_benchmark=True,
    resource_limit=10**6,
    mp_cfg=dict(mp_start_method='forkserver', opencv_num_threads=3),
)
randomness = dict(deterministic=True)
"""


def state():
    backends = torch.backends
    return (
        (backends.mkldnn.enabled, backends.cudnn.benchmark, backends.cudnn.deterministic),
        torch.are_deterministic_algorithms_enabled(),
        (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        (cv2.getNumThreads(), multiprocessing.get_start_method(True)),
        resource.getrlimit(resource.RLIMIT_NOFILE),
        (list(warnings.filters), list(DefaultScope._instance_dict), list(MMLogger._instance_dict)),
    )


def test_training_and_testing_leave_the_callers_process_as_it_was(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, 'TorchVersion', lambda _: '2.1')
    data, before = layouts.yolo(tmp_path / 'pets'), state()
    train(thin_config(tmp_path, DEMANDS), data=[data], steps=1, size=96, work_dir=tmp_path / 'run')
    assert state() == before
    measure(tmp_path / 'run', [data])
    assert state() == before
