"""Keep freed memory in the process, for work that needs the same large tensors at every step."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
KEPT_BYTES = 2**30


@cache
def reuse_freed_memory() -> None:
    """glibc gives each large tensor fresh pages, and faulting them in takes a fifth of a step."""
    if platform.libc_ver()[0] == 'glibc':
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, KEPT_BYTES)
