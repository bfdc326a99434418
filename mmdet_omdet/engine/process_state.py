"""Give a Python caller back the settings of its process that a Runner changes."""

import logging
import multiprocessing
import os
import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.logging import MessageHub, MMLogger
from mmengine.registry import DefaultScope
from mmengine.visualization import Visualizer

THREAD_COUNTS = ('OMP_NUM_THREADS', 'MKL_NUM_THREADS')


@contextmanager
def restoring_process_state() -> Iterator[None]:
    """Undo what mmengine's ``setup_env``, its seeding and its "current" objects leave behind."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with warnings.catch_warnings(), torch.random.fork_rng(gpus), ExitStack() as stack:
        later = stack.callback
        later(random.setstate, random.getstate())
        later(np.random.set_state, np.random.get_state())
        np.random.seed()  # Or runs without a seed would all draw the same one.
        later(cv2.setNumThreads, cv2.getNumThreads())
        later(multiprocessing.set_start_method, multiprocessing.get_start_method(True), True)
        later(
            torch.use_deterministic_algorithms,
            torch.are_deterministic_algorithms_enabled(),
            warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
        )
        for name in ('benchmark', 'deterministic'):
            later(setattr, torch.backends.cudnn, name, getattr(torch.backends.cudnn, name))
        for name in set(THREAD_COUNTS) - os.environ.keys():
            later(os.environ.pop, name, None)
        if sys.platform != 'win32':
            import resource

            files = resource.RLIMIT_NOFILE
            later(resource.setrlimit, files, resource.getrlimit(files))
        for kind in (DefaultScope, MessageHub, MMLogger, Visualizer):
            later(setattr, kind, '_instance_dict', kind._instance_dict.copy())
        later(_close_new_logs, dict(MMLogger._instance_dict))
        yield


def _close_new_logs(earlier: dict[str, Any]) -> None:
    for name in MMLogger._instance_dict.keys() - earlier:
        for handler in MMLogger._instance_dict[name].handlers:
            if isinstance(handler, logging.FileHandler):
                with suppress(OSError):
                    handler.close()
