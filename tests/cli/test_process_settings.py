import os
import platform
import subprocess
import sys

import pytest

FAULTS = """
import resource, sys
from mmdet_omdet.cli.process_settings import take_over_process
if sys.argv[1:]:
    take_over_process()
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    blocks = [b'x' * (30 * 2**20 + n) for n in range(4)]
    del blocks
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != 'glibc', reason='only glibc is tuned')
def test_a_large_block_is_paged_in_only_once():
    env = {name: value for name, value in os.environ.items() if 'MALLOC' not in name}
    usual, tuned = (
        int(subprocess.check_output([sys.executable, '-c', FAULTS, *flag], env=env))
        for flag in ([], ['on'])
    )
    assert tuned < usual / 10
