import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from support.tiny_zoo import tiny_model, write_target, write_zoo

from mmdet_omdet.cli.process_settings import QUIET_LIBRARIES

COMMAND = """
from mmdet_omdet.cli.main import main
assert main(['rank', '--target', 'absent']) == 1
"""
FAULTS = """
import resource
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    blocks = [b'x' * (30 * 2**20 + n) for n in range(4)]
    del blocks
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def clean_environment():
    """Without what the commands of earlier tests have set."""
    starts = ('MALLOC_', *QUIET_LIBRARIES)
    return {name: value for name, value in os.environ.items() if not name.startswith(starts)}


@pytest.mark.skipif(platform.libc_ver()[0] != 'glibc', reason='only glibc is tuned')
def test_in_a_command_and_its_workers_a_large_block_is_paged_in_only_once():
    def faults(code):
        return int(subprocess.check_output([sys.executable, '-c', code], env=clean_environment()))

    worker = f'import subprocess, sys; subprocess.run([sys.executable, "-c", {FAULTS!r}])'
    assert max(faults(COMMAND + FAULTS), faults(COMMAND + worker)) < faults(FAULTS) / 10


def test_importing_and_calling_the_plugin_leaves_a_process_as_it_was(trained, tmp_path):
    program = Path(__file__).parents[1] / 'support' / 'host_program.py'
    zoo = write_zoo(tmp_path / 'zoo.yaml', [tiny_model(tmp_path, 'retina')])
    job = [sys.executable, program, trained / 'run', write_target(tmp_path / 'shapes'), zoo]
    env = clean_environment() | {'OMDET_CACHE': str(tmp_path / 'cache')}
    subprocess.run(job, check=True, cwd=tmp_path, env=env)
