"""Keep freed memory in the process, for work that needs the same large tensors at every step."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MB = 2**20


@cache
def reuse_freed_memory() -> None:
    """glibc gives each large tensor fresh pages, and faulting them in takes a fifth of a step.

    Blocks above 128 MiB still go straight back to the system.
    """
    if platform.libc_ver()[0] == 'glibc':
        libc = ctypes.CDLL(None)
        for size in (32 * MB, 128 * MB):  # Old releases refuse the second.
            libc.mallopt(M_MMAP_THRESHOLD, size)
        libc.mallopt(M_TRIM_THRESHOLD, 1024 * MB)
