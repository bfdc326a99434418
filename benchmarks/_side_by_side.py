"""Time contenders, each in a process of its own so that its peak memory is its own."""

import multiprocessing
import os
import resource
import statistics
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

Job = Callable[[], Any]


def in_child(function: Callable, *arguments: object) -> Any:
    """A fork has the imports already, and leaves this process without torch's threads."""
    with ProcessPoolExecutor(1, multiprocessing.get_context('fork')) as pool:
        return pool.submit(function, *arguments).result()


def compare(
    title: str, contenders: dict[str, Callable[[], Job]], repeats: int, warm_up: bool = True
) -> None:
    """Print each job's median time, its memory, and what it returned.

    The memory is the growth of the peak, or the whole peak of a program that the job ran.

    Args:
        contenders: Functions that prepare a job, ours first. Preparing is not timed.
    """
    print(title, flush=True)
    times = []
    for name, prepare in contenders.items():
        seconds, megabytes, remark = in_child(_measure, prepare, repeats, warm_up)
        times.append(seconds)
        ratio = f'{seconds / times[0]:6.2f}x ours'
        print(f'  {name:16}{seconds:8.3f} s{megabytes:7.0f} MB{ratio}  {remark or ""}', flush=True)


def _measure(prepare: Callable[[], Job], repeats: int, warm_up: bool) -> tuple[float, float, Any]:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    warnings.simplefilter('ignore')
    before, job, seconds = _peak_megabytes(), prepare(), []
    for _ in range(warm_up + repeats):
        start = time.perf_counter()
        remark = job()
        seconds.append(time.perf_counter() - start)
    megabytes = max(_peak_megabytes() - before, _peak_megabytes(resource.RUSAGE_CHILDREN))
    return statistics.median(seconds[warm_up:]), megabytes, remark


def _peak_megabytes(whose: int = resource.RUSAGE_SELF) -> float:
    return resource.getrusage(whose).ru_maxrss / 1024
