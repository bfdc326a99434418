import platform
import subprocess
import sys

import pytest

FAULTS = """
import resource, sys
from mmdet_omdet.ops.heap import reuse_freed_memory
if sys.argv[1:]:
    reuse_freed_memory()
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    blocks = [b'x' * (30 * 2**20 + n) for n in range(4)]
    del blocks
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != 'glibc', reason='only glibc is tuned')
def test_a_large_block_is_paged_in_only_once():
    usual, tuned = (
        int(subprocess.check_output([sys.executable, '-c', FAULTS, *flag])) for flag in ([], ['on'])
    )
    assert tuned < usual / 10
