"""Settings of the whole process, which a command may change and a library may not."""

import ctypes
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MB = 2**20
QUIET_LIBRARIES = {
    'TRANSFORMERS_VERBOSITY': 'error',
    'HF_HUB_DISABLE_PROGRESS_BARS': '1',
    'TOKENIZERS_PARALLELISM': 'false',  # Otherwise each of a loader's workers warns of its fork.
}


def take_over_process() -> None:
    """For work with models. Processes that it starts inherit the settings."""
    for name, value in (QUIET_LIBRARIES | _reuse_freed_memory()).items():
        os.environ.setdefault(name, value)


def _reuse_freed_memory() -> dict[str, str]:
    """glibc gives each large tensor fresh pages, and faulting them in takes a fifth of a step.

    Returns:
        The variables that tell a new process the same.
    """
    if platform.libc_ver()[0] != 'glibc':
        return {}
    mallopt, kept = ctypes.CDLL(None).mallopt, 1024 * MB
    # Larger blocks still go straight back to the system. Old releases refuse the first size.
    largest = 128 * MB if mallopt(M_MMAP_THRESHOLD, 128 * MB) else 32 * MB
    mallopt(M_MMAP_THRESHOLD, largest)
    mallopt(M_TRIM_THRESHOLD, kept)
    return {'MALLOC_MMAP_THRESHOLD_': str(largest), 'MALLOC_TRIM_THRESHOLD_': str(kept)}
