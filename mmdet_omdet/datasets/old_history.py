"""The history of a checkpoint of format 1, which names its data sets but not their images."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmdet_omdet.datasets.catalog import resolve_sources
from mmdet_omdet.datasets.data_use import DataUse
from mmdet_omdet.datasets.history import History, prints_of
from mmdet_omdet.datasets.opened import opened
from mmdet_omdet.datasets.selection import read_source, selected
from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.class_names import match_names
from mmdet_omdet.formats.discovery.division import held_out_by_name
from mmdet_omdet.formats.split_names import is_split_name, role_of
from mmdet_omdet.progress import note

UNKNOWN = 'Nothing tells which images this model was trained on, so figures may include them.'


def rebuilt_history(
    sources: Sequence[Mapping[str, Any]], classes: Sequence[str], in_use: Sequence[DataUse]
) -> History:
    """Read the training data again, and divide it as 0.3.0 did.

    Args:
        sources, classes: As the checkpoint stores them.
        in_use: The data of the job at hand, where a source that has moved is looked for.
    """
    if not sources:
        note(UNKNOWN)
    found, lost = [], []
    for source in sources:
        try:
            found.append(_history_of(*resolve_sources([dict(source)])))
        except UserError:
            lost.append(source)
    history = History.joined(found)
    for source in lost:
        gone = f"This model's training data is no longer at {source['path']}."
        if moved := next(_moved(source, classes, in_use, history), None):
            note(f'{gone} {moved[0]} has its classes, and is taken to be that data.')
            history = History.joined([history, moved[1]])
        else:
            note(f'{gone} Figures may include its images.')
    return history


def _history_of(source: DataUse) -> History:
    whole = opened(source).undivided() if source.split == 'auto-train' else None
    if whole is None:
        return History.of(prints_of(read_source(source).records))
    held = held_out_by_name(whole)
    side = [record for record in whole.records if record.image not in held]
    trained = selected(replace(whole, records=side), source).records
    used = {record.image for record in trained}
    return History.of(
        prints_of(trained),
        [record for record in whole.records if record.image in held],
        [record for record in side if record.image not in used],
    )


def _moved(
    source: Mapping[str, Any], classes: Sequence[str], in_use: Sequence[DataUse], known: History
) -> Iterator[tuple[Path, History]]:
    """Data sets in or around those in use that can be the lost ``source``, likeliest first."""
    old = Path(source['path'])
    for use in in_use:
        path = Path(use.path).expanduser().absolute()
        for place in dict.fromkeys([_home(path) / old.relative_to(_home(old)), path]):
            with suppress(UserError):
                entry = dict(source, path=str(place), images=use.images)
                (candidate,) = resolve_sources([entry])
                whole = opened(candidate).undivided()
                split = whole or read_source(candidate)
                roles = {role_of(split.name), role_of(place.name)} - {role_of(old.name)}
                is_for_testing = whole and roles & {'val', 'minival', 'test'}
                shared = len(match_names(split.classes, classes))
                if not is_for_testing and 2 * shared > min(len(split.classes), len(classes)):
                    history = _history_of(candidate)
                    if known.count_trained(history.trained) < len(history.trained):
                        yield place, history


def _home(path: Path) -> Path:
    """The folder of the data set, given that of a split or an annotation file."""
    while path.suffix in ('.json', '.jsonl', '.yaml', '.yml', '.txt') or is_split_name(path.name):
        path = path.parent
    return path
