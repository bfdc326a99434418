"""A user's program that imports the plugin and calls it: ``python host_program.py RUN DATA ZOO``.

It fails if a setting of its process has changed.
"""

import ctypes
import gc
import logging
import os
import sys
import warnings

# What these do to a process when they are imported is not the plugin's doing.
import huggingface_hub.utils
import mmdet  # noqa: F401
import mmengine.runner  # noqa: F401
import PIL.Image
import scipy.optimize  # noqa: F401
import timm  # noqa: F401
import torch
import transformers


def maps_large_blocks():
    """Whether glibc still takes a large block straight from the system, away from its heap."""
    libc = ctypes.CDLL(None)
    libc.sbrk.restype = ctypes.c_size_t
    blocks = [torch.empty(100 * 2**20, dtype=torch.uint8) for _ in range(8)]
    return blocks[-1].data_ptr() > libc.sbrk(0)


def settings():
    names = ('', 'PIL', 'huggingface_hub', 'onnxscript', 'timm', 'torch.onnx', 'transformers')
    return {
        'allocator': sys.platform == 'linux' and maps_large_blocks(),
        'warnings': list(warnings.filters),
        'log levels': [logging.root.manager.disable, *(logging.getLogger(n).level for n in names)],
        'bars': huggingface_hub.utils.are_progress_bars_disabled(),
        'bars of transformers': transformers.logging.is_progress_bar_enabled(),
        'environment': dict(os.environ),
        'collector': (gc.isenabled(), gc.get_freeze_count()),
        'torch': (torch.backends.mkldnn.enabled, torch.get_num_threads(), torch.is_grad_enabled()),
        'pixel limit': PIL.Image.MAX_IMAGE_PIXELS,
    }


def main(run, data, zoo):
    before = settings()

    def check(step):
        for name, value in settings().items():
            assert value == before[name], f'{step} changed {name}: {before[name]} to {value}'

    from mmdet_omdet import OmDetInferencer
    from mmdet_omdet.apis.rank import rank
    from mmdet_omdet.apis.train import train

    check('importing')
    OmDetInferencer(run)(torch.zeros(64, 64, 3, dtype=torch.uint8).numpy(), labels=['a new word'])
    check('detecting')
    rank(data, zoo=zoo, out='ranking')
    check('ranking')
    train('omdet_nano', data=[data], work_dir='run', steps=1, size=64)
    check('training')


if __name__ == '__main__':
    main(*sys.argv[1:])
