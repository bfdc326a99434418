"""The images for training, validation and testing, given what a model has been trained on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import compress

import numpy as np

from mmdet_omdet.datasets.history import History
from mmdet_omdet.formats import DataSource
from mmdet_omdet.formats.discovery.division import has_objects
from mmdet_omdet.formats.records import Split

SIDES = ('auto-train', 'auto-val', 'auto-test')

_model: ContextVar[tuple[History | None, bool]] = ContextVar('model', default=(None, False))


@contextmanager
def choosing_for(history: History, testing: bool = False) -> Iterator[None]:
    """In this block, data is read for a model with this history.

    Args:
        testing: Nothing is trained, so no image need be kept for training.
    """
    token = _model.set((history, testing))
    try:
        yield
    finally:
        _model.reset(token)


def read_side(data: DataSource, side: str) -> Split:
    """One of ``SIDES``. A data set's own splits come first, then a model's earlier division."""
    history, testing = _model.get()
    if side == 'auto-test' and (own := data.own_test()):
        return own
    if history and (whole := data.undivided()):
        if testing and side == 'auto-test':
            return _for_testing(whole, history)
        if len(history.trained) and (parts := _divided_as_before(data, whole, history)):
            return parts[side != 'auto-train']
    return data.read_training() if side == 'auto-train' else data.read_held_out()


def _for_testing(whole: Split, history: History) -> Split:
    """All of it, unless it is a set that training divided; then all but the training side."""
    training, held = history.sides(whole.records)
    if not (training.any() and _has_objects(whole, held)):
        return whole
    note = (
        f'Training divided this data set, so only images outside its training side are tested '
        f'({_images(whole, ~training):,} of {_images(whole, np.ones_like(held)):,}). '
        f'"--split {whole.name}" tests all.'
    )
    return _part(whole, 'val', ~training, note)


def _divided_as_before(
    data: DataSource, whole: Split, history: History
) -> tuple[Split, Split] | None:
    """Images that the model knows keep their sides, unless that would leave one side empty."""
    training, held = history.sides(whole.records)
    new = ~(training | held)
    if new.all():
        return None
    if new.any():
        drawn = {record.image for record in data.read_held_out().records}
        held |= new & np.array([record.image in drawn for record in whole.records])
    if not (_has_objects(whole, held) and _has_objects(whole, ~held)):
        return None
    note = (
        f'{data.name} has no validation split: {_images(whole, held):,} images are held out and '
        f'{_images(whole, ~held):,} are not, with each that the model knows on its earlier side.'
    )
    return _part(whole, 'train', ~held, note), _part(whole, 'val', held, note)


def _part(whole: Split, name: str, mask: np.ndarray, note: str) -> Split:
    records = list(compress(whole.records, mask))
    return replace(whole, name=name, records=records, problems=[*whole.problems, note])


def _has_objects(whole: Split, mask: np.ndarray) -> bool:
    return any(map(has_objects, compress(whole.records, mask)))


def _images(whole: Split, mask: np.ndarray) -> int:
    return len({record.image for record in compress(whole.records, mask)})
