"""Replay a function of tensors as a CUDA graph, which costs one launch instead of thousands."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mmdet_omdet.collector import collector_paused

Tensors = tuple[Tensor, ...]
# None is ever dropped: destroying a graph frees the cuBLAS workspace that the others write to.
MAX_GRAPHS = 32
# A capture costs about two plain calls, so only shapes that keep coming back get one.
CALLS_BEFORE_CAPTURE = 2


@dataclass
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: Tensors
    outputs: Tensors


class GraphReplay:
    """Calls ``function(*tensors)``; on a GPU, from a graph once the shapes recur.

    The function must give no gradients, and the weights that it reads must stay where they are.
    One that waits for the device, such as for the size of a result, is never captured, and
    neither is one whose first replay differs from the plain call.
    """

    def __init__(self, function: Callable[..., Tensors]) -> None:
        self.function = function
        self.recordings: dict[Hashable, _Recording] = {}
        self._calls: Counter[Hashable] = Counter()
        self._is_capturable = True
        self._lock = threading.Lock()
        self._stream: Any = None

    def __call__(self, *inputs: Tensor) -> Tensors:
        if not inputs[0].is_cuda:
            return self.function(*inputs)
        key = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        with self._lock, torch.cuda.device(inputs[0].device):
            if key not in self.recordings:
                self._calls[key] += 1
                if self._calls[key] <= CALLS_BEFORE_CAPTURE or not self._may_record():
                    return self.function(*inputs)
                return self._record(key, inputs)
            recording = self.recordings[key]
            for place, tensor in zip(recording.inputs, inputs, strict=True):
                place.copy_(tensor)
            recording.graph.replay()
            # The graphs share their memory, so the next one overwrites these.
            return tuple(tensor.clone() for tensor in recording.outputs)

    def _may_record(self) -> bool:
        if not self._is_capturable or len(self.recordings) >= MAX_GRAPHS:
            return False
        # The capture's stream and the graphs each take working memory of their own.
        free, _ = torch.cuda.mem_get_info()
        return free > 2 * torch.cuda.memory_reserved()

    def _record(self, key: Hashable, inputs: Tensors) -> Tensors:
        """Answer the call on the capture's stream, which sets its libraries up; then record."""
        inputs = tuple(tensor.clone() for tensor in inputs)
        self._stream = self._stream or torch.cuda.Stream()
        torch.cuda.synchronize()
        # A dead model's graphs must not be destroyed in the middle of a capture.
        with collector_paused(), torch.cuda.stream(self._stream):
            results, waits = _run_watching(lambda: self.function(*inputs))
            recording = None if waits else self._capture(inputs)
            if recording is not None:
                self.recordings[key] = recording
                recording.graph.replay()
            self._is_capturable = recording is not None and all(
                map(torch.equal, recording.outputs, results)
            )
        torch.cuda.synchronize()
        if not self._is_capturable:
            self.recordings.clear()
        return results

    def _capture(self, inputs: Tensors) -> _Recording | None:
        graph = torch.cuda.CUDAGraph()
        pool = next((other.graph.pool() for other in self.recordings.values()), None)
        try:
            # Not torch.cuda.graph, which first empties the allocator's cache.
            graph.capture_begin(pool, capture_error_mode='thread_local')
            try:
                outputs = self.function(*inputs)
            finally:
                graph.capture_end()
        except Exception:  # torch may change these calls, and does not report every wait.
            return None
        return _Recording(graph, inputs, outputs)


def _run_watching(job: Callable[[], Tensors]) -> tuple[Tensors, bool]:
    """The job's results, and whether the host waited for the device in it."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter('always')
        torch.cuda.set_sync_debug_mode('warn')
        try:
            results = job()
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    return results, any('called a synchronizing' in str(warning.message) for warning in caught)
