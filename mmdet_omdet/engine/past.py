"""The history of a model: before a run, from its checkpoint, and after it."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmdet_omdet.datasets.data_use import DataUse
from mmdet_omdet.datasets.history import History
from mmdet_omdet.datasets.old_history import rebuilt_history
from mmdet_omdet.datasets.stock import history_of, parts_of
from mmdet_omdet.zoo.checkpoint import Checkpoint


def recall(stored: Checkpoint | None, in_use: Sequence[DataUse] = ()) -> History:
    """What a checkpoint was trained on. Another program's model knows no image."""
    if stored is None:
        return History()
    if stored.images is not None:
        return History.from_stored(stored.images)
    return rebuilt_history(stored.data.get('train', ()), stored.classes, in_use)


def described(checkpoint: Mapping[str, Any]) -> Checkpoint | None:
    """What a loaded checkpoint says of its data. No model is built from it, so none is checked."""
    meta = checkpoint.get('meta')
    if not isinstance(meta, dict) or 'omdet' not in meta:
        return None
    own, classes = meta['omdet'], tuple(meta['dataset_meta']['classes'])
    return Checkpoint({}, [], own['data'], classes, {}, own.get('images'))


def after_training(history: History, dataset: Any) -> History:
    """``history``, with the images of any mmdet data set added."""
    return History.joined([history, *map(history_of, parts_of(dataset))])
