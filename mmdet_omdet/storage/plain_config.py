"""Keep configs as plain data, and refuse plain data that would make mmengine run code."""

import builtins
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

from mmdet_omdet.errors import UserError

# Registered by mmdet, and passes one of its arguments to ``eval``.
_EVALUATING_TYPES = {'CameraMotionCompensation'}


def to_plain(value: Any) -> Any:
    """Copy a config into dicts, lists, tuples and scalars, which every torch loads safely."""
    if isinstance(value, Mapping):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = map(to_plain, value)
        return list(items) if isinstance(value, list) else tuple(items)
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, 'tolist'):
        return value.tolist()
    return value


def holders(config: Any, key: str) -> Iterator[dict[str, Any]]:
    """The dicts that have ``key``, at any depth: a cascade has a list of heads."""
    if isinstance(config, dict):
        if key in config:
            yield config
        config = list(config.values())
    for part in config if isinstance(config, list | tuple) else ():
        yield from holders(part, key)


def check_plain_config(value: Any) -> None:
    """Refuse a config from a file unless each ``type`` in it can only name a registered class.

    mmengine imports a dotted ``type`` such as ``os.system`` and calls it, and mmcv passes the
    ``type`` of an NMS to ``eval``.
    """
    if isinstance(value, Mapping):
        kind = value.get('type', 'Untyped')
        name = kind.removeprefix('mmdet.') if isinstance(kind, str) else ''
        if not name.isidentifier() or hasattr(builtins, name) or name in _EVALUATING_TYPES:
            raise UserError(
                f'The config in this checkpoint asks for {kind!r}, which could run code. '
                'If you trust it, load it through your own config file.'
            )
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            check_plain_config(item)
