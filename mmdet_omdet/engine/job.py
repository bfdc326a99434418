"""What may not change when a run is resumed."""

from pathlib import Path
from typing import Any

import numpy as np

from mmdet_omdet.datasets.fingerprints import fingerprint, short_hash
from mmdet_omdet.datasets.history import History
from mmdet_omdet.datasets.stock import label_prints, parts_of, prints_in
from mmdet_omdet.engine.work_dir import CannotResume
from mmdet_omdet.formats.discovery.dont_care import is_dont_care

DIFFERENCES = dict(
    tune='another --tune',
    start='another --from',
    images='other data: its training images differ from these',
    labels='other data: its boxes or classes differ from these',
)


def job_of(dataset: Any, tune: str, start: Path | None) -> dict[str, Any]:
    """A run's job as plain data. Moving or renaming files does not change it."""
    images, labels = [], []
    for part in parts_of(dataset):
        prints = prints_in(part)
        classes = repr(list(part.metainfo['classes'])).encode()
        images.append(short_hash(np.sort(prints).tobytes()))
        labels.append(short_hash(classes, np.sort(prints ^ label_prints(part)).tobytes()))
    origin = start and [str(start.resolve()), fingerprint(str(start))]
    return dict(tune=tune, start=origin, images=images, labels=labels)


def continued(job: dict[str, Any], stored: dict | list, dataset: Any, history: History) -> dict:
    """The job of a resumed run, if ``job`` is the ``stored`` one.

    The start may be left out, and is known again by either its path or its content.
    """
    if isinstance(stored, list):
        stored = _from_counts(job, stored, dataset, history)
    if not job['start'] or set(job['start']) & set(stored['start'] or ()):
        job = job | dict(start=stored['start'])
    for key, difference in DIFFERENCES.items():
        if job[key] != stored[key]:
            raise refusal(difference)
    return job


def refusal(difference: str) -> CannotResume:
    """For a run that is to be resumed, but had this ``difference``."""
    return CannotResume(
        f'The run to be resumed had {difference}. Repeat its command with --resume, or start a '
        'new run from it with --from.'
    )


def _from_counts(job: dict, stored: list, dataset: Any, history: History) -> dict[str, Any]:
    """Format 1 has each data set's length and classes. Its images are those of its history."""
    tune, counts = stored
    parts = list(parts_of(dataset))
    is_same = [length for length, _ in counts] == list(map(len, parts))
    if len(history.trained):
        is_same &= all(history.count_trained(prints_in(part)) == len(part) for part in parts)
    classes = [names for _, names in counts], [part.metainfo['classes'] for part in parts]
    # DontCare was a class then. Only a prompt, with its row for each class, cannot do without it.
    old, new = (
        [[name for name in names if tune == 'prompt' or not is_dont_care(name)] for names in side]
        for side in classes
    )
    images, labels = job['images'] if is_same else None, job['labels'] if old == new else None
    return job | dict(tune=tune, images=images, labels=labels)
