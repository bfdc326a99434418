"""Keep training images in memory at the size that the model sees, to decode each only once."""

import copy
from collections.abc import Callable
from weakref import WeakSet

from mmdet.datasets.transforms import Resize
from torch.utils.data import get_worker_info

from mmdet_omdet.datasets.task_sampler import TaskSampler
from mmdet_omdet.datasets.transforms import LoadRecord

MOST_BYTES = 512 << 20  # for all the data sets and workers of a training process

_keepers: 'WeakSet[_Kept]' = WeakSet()


def keep_resized(steps: list[Callable]) -> list[Callable]:
    """The same pipeline, with loading and resizing done once if nothing random comes between."""
    # A task only chooses among the boxes, so it may as well be drawn after resizing.
    fixed = [step for step in steps if type(step) is not TaskSampler][:2]
    if [type(step) for step in fixed] != [LoadRecord, Resize]:
        return steps
    return [_Kept(*fixed), *(step for step in steps if step not in fixed)]


class _Kept:
    """Remembers the images that come first, until the memory is used up."""

    def __init__(self, load: Callable, resize: Callable) -> None:
        self._load, self._resize = load, resize
        self._samples: dict[int, dict] = {}
        self.bytes = 0

    def __call__(self, results: dict) -> dict:
        index = results['sample_idx']
        if index not in self._samples:
            sample = self._resize(self._load(dict(record=results['record'])))
            del sample['record']
            if sample['img'].nbytes > _room():
                return results | sample
            self._samples[index] = sample
            self.bytes += sample['img'].nbytes
            _keepers.add(self)
        # Later steps may work in place.
        return results | copy.deepcopy(self._samples[index])


def _room() -> float:
    worker = get_worker_info()
    share = MOST_BYTES / (worker.num_workers if worker else 1)
    return share - sum(keeper.bytes for keeper in _keepers)
