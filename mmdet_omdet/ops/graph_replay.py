"""Replay a function of tensors as a CUDA graph, which costs one launch instead of thousands."""

import threading
import warnings
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Tensors = tuple[Tensor, ...]
MAX_GRAPHS = 16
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
    One that waits for the device, such as for the size of a result, is never captured.
    """

    def __init__(self, function: Callable[..., Tensors]) -> None:
        self.function = function
        self.recordings: OrderedDict[Hashable, _Recording] = OrderedDict()
        self._calls: Counter[Hashable] = Counter()
        self._patience: float = CALLS_BEFORE_CAPTURE
        self._lock = threading.Lock()
        self._stream: Any = None

    def __call__(self, *inputs: Tensor) -> Tensors:
        if not inputs[0].is_cuda:
            return self.function(*inputs)
        key = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        with self._lock, torch.cuda.device(inputs[0].device):
            if key not in self.recordings:
                self._calls[key] += 1
                if self._calls[key] <= self._patience:
                    return self.function(*inputs)
                return self._record(key, inputs)
            self.recordings.move_to_end(key)
            recording = self.recordings[key]
            for place, tensor in zip(recording.inputs, inputs, strict=True):
                place.copy_(tensor)
            recording.graph.replay()
            # The graphs share their memory, so the next one overwrites these.
            return tuple(tensor.clone() for tensor in recording.outputs)

    def _record(self, key: Hashable, inputs: Tensors) -> Tensors:
        """Answer the call on the capture's stream, which sets its libraries up; then record."""
        inputs = tuple(tensor.clone() for tensor in inputs)
        self._stream = self._stream or torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            results, waits = _run_watching(lambda: self.function(*inputs))
            if waits:
                self._patience = float('inf')
            else:
                graph = torch.cuda.CUDAGraph()
                pool = next((other.graph.pool() for other in self.recordings.values()), None)
                # Not torch.cuda.graph, which first collects garbage and empties the cache.
                graph.capture_begin(pool, capture_error_mode='thread_local')
                try:
                    outputs = self.function(*inputs)
                finally:
                    graph.capture_end()
                self.recordings[key] = _Recording(graph, inputs, outputs)
        torch.cuda.synchronize()
        if len(self.recordings) > MAX_GRAPHS:
            del self._calls[self.recordings.popitem(last=False)[0]]
            self._patience += 1  # More shapes than places: capture ever more rarely.
        return results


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
