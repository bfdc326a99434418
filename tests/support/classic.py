"""The classic install, whose mmcv has compiled ops: the reference for ours."""

import os
import subprocess
from contextlib import contextmanager

import pytest


def classic_python():
    """The Python of that install. Skips the calling test where there is none."""
    python = os.environ.get('OMDET_CLASSIC_PYTHON')
    if not python:
        pytest.skip('set OMDET_CLASSIC_PYTHON to the Python of an install with compiled mmcv')
    return python


@contextmanager
def running_in_classic(*arguments, timeout=300):
    """Run that Python beside the block, and wait for it to succeed when the block ends."""
    process = subprocess.Popen(
        [classic_python(), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env={**os.environ, 'OMP_NUM_THREADS': '1'},
    )
    try:
        yield
        output, _ = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == 0, output[-4000:]
