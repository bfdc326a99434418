"""Zoo files: the lists of pre-trained models to rank. Reading one needs no torch."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.safe_yaml import read_yaml
from mmdet_omdet.shipped import SHIPPED
from mmdet_omdet.storage.download import is_url

FORMAT = 1
_SHIPPED_ZOOS: dict[object, str] = {None: 'model_zoo.yaml', 'hub': 'hub_zoo.yaml'}
_SOURCES = ('checkpoint', 'timm', 'hf')


@dataclass(frozen=True)
class ZooEntry:
    """A model, with exactly one of ``checkpoint``, ``timm`` and ``hf``.

    Attributes:
        config: An mmdet config, as a path or ``mmdet::...``. A work dir and an OmDet checkpoint
            bring their own.
        checkpoint: A file, a URL or a work dir.
        timm: A name, or the absolute path of a folder; ``hf`` likewise.
        sha256: The checkpoint's hash, or its start.
        cfg_options: Changes to the config, each ``KEY=VALUE``.
        stride: Take the features from the one map of this stride.
        source_ap: Box AP on ``source_dataset``, as published.
    """

    name: str
    config: str | None = None
    checkpoint: str | None = None
    timm: str | None = None
    hf: str | None = None
    sha256: str | None = None
    cfg_options: tuple[str, ...] = ()
    stride: int | None = None
    scheme: str | None = None
    source_dataset: str | None = None
    type: str | None = None
    source_ap: float | None = None


def read_zoo(source: str | Path | None = None) -> list[ZooEntry]:
    """The entries of a zoo file, of the shipped ``'hub'`` zoo, or of the default one."""
    shipped = _SHIPPED_ZOOS.get(source)
    path = SHIPPED / shipped if shipped else Path(str(source)).expanduser()
    if not path.is_file():
        raise UserError(f'The zoo file {path} does not exist. Give a YAML file, or "hub".')
    content = read_yaml(path)
    content = _normal_keys(content) if isinstance(content, Mapping) else {}
    if str(content.get('format') or FORMAT) != str(FORMAT):
        raise UserError(
            f'{path} has format {content["format"]}, and this mmdet_omdet reads format {FORMAT}. '
            'Upgrade it.'
        )
    if not content.get('models') or not isinstance(content['models'], list):
        raise UserError(f'{path} lists no models. It needs "models:", then "- name: ..." for each.')

    entries: dict[str, ZooEntry] = {}
    for number, item in enumerate(content['models'], 1):
        try:
            entry = _entry(item, path.absolute().parent)
            if entry.name in entries:
                raise UserError(f'the name {entry.name!r} is taken. Give each model its own.')
        except (UserError, OSError, RuntimeError) as error:  # The last two: an impossible path.
            raise UserError(f'{path}, model {number}: {error}') from error
        entries[entry.name] = entry
    return list(entries.values())


def select(entries: Sequence[ZooEntry], names: Iterable[str] | None) -> list[ZooEntry]:
    """The entries with these names, in the zoo's order; all of them if no name is given."""
    known, wanted = [entry.name for entry in entries], list(names or ())
    for name in wanted:
        if name not in known:
            raise UserError(f'The zoo has no model {name!r}. {_suggestion(name, known)}')
    return [entry for entry in entries if not wanted or entry.name in wanted]


def _suggestion(word: str, known: list[str]) -> str:
    nearest = difflib.get_close_matches(word.lower(), known, n=1)
    return f'Did you mean {nearest[0]!r}?' if nearest else f'Choose from: {", ".join(known)}.'


def _normal_keys(mapping: Mapping[Any, Any]) -> dict[str, Any]:
    return {re.sub(r'[ -]', '_', str(key).strip().lower()): mapping[key] for key in mapping}


def _entry(item: object, folder: Path) -> ZooEntry:
    if not isinstance(item, Mapping):
        raise UserError('an entry needs "name:" and one of "checkpoint:", "timm:" and "hf:".')
    given = {
        key: value
        for key, value in _normal_keys(item).items()
        if value and (key == 'name' or value not in ('null', '~'))
    }
    known = [field.name for field in fields(ZooEntry)]
    for key in given:
        if key not in known:
            raise UserError(f'{key!r} is not a field. {_suggestion(key, known)}')
    options = given.pop('cfg_options', [])
    values: dict[str, Any] = {key: _text(key, value) for key, value in given.items()}

    if not values.get('name'):
        raise UserError('it has no name. Add "name:".')
    if sum(key in values for key in _SOURCES) != 1:
        raise UserError(f'{values["name"]} needs exactly one of checkpoint, timm and hf.')
    if 'checkpoint' not in values and (options or values.keys() & {'config', 'sha256'}):
        raise UserError('config, cfg_options and sha256 go with checkpoint, not with timm or hf.')

    for key in ('config', *_SOURCES):
        if key in values:
            values[key] = _located(values[key], folder, may_be_name=key in ('timm', 'hf'))
    if 'sha256' in values:
        values['sha256'] = _matching(
            'sha256', values['sha256'].lower(), '[0-9a-f]{8,64}', '8 to 64 hex digits'
        )
    if 'stride' in values:
        values['stride'] = int(
            _matching('stride', values['stride'], r'[1-9]\d{0,3}', 'a whole number')
        )
    if 'source_ap' in values:
        number = _matching('source_ap', values['source_ap'], r'\d{0,3}[.,]?\d+ ?%?', 'a number')
        values['source_ap'] = float(number.rstrip(' %').replace(',', '.'))
    values['cfg_options'] = tuple(
        _matching('cfg_options', _text('cfg_options', option), r'[\w.]+=.*', 'a list of KEY=VALUE')
        for option in (options if isinstance(options, list) else [options])
    )
    return ZooEntry(**values)


def _text(key: str, value: object) -> str:
    if isinstance(value, Mapping | list):
        raise UserError(f'{key} holds a list or mapping where it needs plain text.')
    return str(value).strip()


def _matching(key: str, text: str, pattern: str, expected: str) -> str:
    if not re.fullmatch(pattern, text, re.ASCII):
        raise UserError(f'{key} is {text!r}, but must be {expected}.')
    return text


def _located(text: str, folder: Path, may_be_name: bool) -> str:
    """A path made absolute from the zoo file's folder; a URL or a name as it is."""
    if is_url(text) or '::' in text:
        return text
    path = folder / Path(text.replace('\\', '/')).expanduser()
    is_path = (
        not may_be_name or text.startswith(('.', '~', '/')) or (path / 'config.json').is_file()
    )
    return str(path) if is_path else text
