"""Turn the names and paths in a config into sources, through the shipped table of data sets."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from mmdet_omdet.datasets.data_use import DataUse
from mmdet_omdet.datasets.opened import opened
from mmdet_omdet.errors import UserError
from mmdet_omdet.shipped import SHIPPED

PATH_FIELDS = ('path', 'images', 'without_coco')
OWN_DATA = 'To use your own data, add --data PATH (a folder or an annotation file).'


@cache
def catalog() -> dict[str, Any]:
    """The entries of configs/datasets.yaml."""
    return yaml.safe_load((SHIPPED / 'configs' / 'datasets.yaml').read_text(encoding='utf-8'))


def resolve_sources(
    sources: Sequence[str | dict] = (),
    data_root: str = 'data',
    split: str = 'auto-train',
    **defaults: Any,
) -> list[DataUse]:
    """One source, with a name of its own, for each data set that ``sources`` stand for.

    Args:
        sources: Paths, names from the table, or ``DataUse`` fields with a ``path`` or such a name.
        data_root: What the table's paths are relative to.
        split, defaults: ``DataUse`` fields for all of them.
    """
    if not sources:
        raise UserError(f'This config names no data set. {OWN_DATA}')
    role = 'train' if split == 'auto-train' else 'test'
    found: list[dict[str, Any]] = [
        dict(defaults, split=split) | options
        for entry in sources
        for options in _expand(entry, data_root, role)
    ]
    if unknown := {key for options in found for key in options} - {f.name for f in fields(DataUse)}:
        raise UserError(f'A data set has no option {sorted(unknown)}; see docs/training.md.')
    resolved = [DataUse(**options) for options in found]
    _require_present(resolved)
    return _named(resolved)


def sources_in(dataset: Mapping[str, Any]) -> list[DataUse]:
    """The sources in the config of one of our data sets; of any other, none."""
    options = {k: v for k, v in dataset.items() if k not in ('type', 'pipeline', 'test_mode')}
    if dataset['type'] == 'OmDetDataset':
        return resolve_sources([options])
    return resolve_sources(**options) if dataset['type'] == 'OmDetMixture' else []


def _expand(entry: str | dict, data_root: str, role: str) -> Iterator[dict[str, Any]]:
    if isinstance(entry, str):
        entry = {'name' if entry in catalog() else 'path': entry}
    own = dict(entry)
    if 'path' in own:
        yield own
    elif own.get('name') in catalog():
        rows = _rows(own.pop('name'), data_root, role)
        yield from (row | own for row in rows)
    else:
        raise UserError(f'The data set {own} needs a path, or a name from datasets.yaml.')


def _rows(entry: str | dict, data_root: str, role: str) -> Iterator[dict[str, Any]]:
    row = catalog()[entry] if isinstance(entry, str) else entry
    if isinstance(row, list):
        for member in row:
            yield from _rows(member, data_root, role)
        return
    options = {key: value for key, value in row.items() if key not in ('train', 'test')}
    options = {'name': entry} | options | row.get(role, {})
    options |= {key: str(Path(data_root, options[key])) for key in PATH_FIELDS if key in options}
    path = Path(options['path'])
    if path.name == '*' and (folders := sorted(p for p in path.parent.glob('*') if p.is_dir())):
        yield from (options | dict(path=str(f), name=f'{entry}/{f.name}') for f in folders)
    else:
        yield options


def _require_present(sources: list[DataUse]) -> None:
    missing = [
        f'  {source.name}: {path}' if source.name else f'  {path}'
        for source in sources
        for path in (getattr(source, key) for key in PATH_FIELDS)
        if path is not None and not Path(path).expanduser().exists()
    ]
    if missing:
        listed = '\n'.join(dict.fromkeys(missing))
        advice = f'\nPut it there, or say where it is with --data-root DIR. {OWN_DATA}'
        from_table = any(source.name for source in sources)
        raise UserError(f'This data is missing:\n{listed}{advice if from_table else ""}')


def _named(sources: list[DataUse]) -> list[DataUse]:
    seen: Counter[str] = Counter()
    named = []
    for source in sources:
        name = source.name or opened(source).name
        seen[name] += 1
        named.append(replace(source, name=name if seen[name] == 1 else f'{name} ({seen[name]})'))
    return named
