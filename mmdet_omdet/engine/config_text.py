"""Plain data as the Python of an mmdet config."""

import keyword
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from mmengine.config import Config

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.plain_config import to_plain

WIDTH = 80


class QuickTextConfig(Config):
    """A Runner formats its config three times. mmengine's way, through yapf, takes seconds for
    each long path in it, and leaves quotes in the keys of a dict unescaped."""

    @property
    def pretty_text(self) -> str:
        """The config as Python, for the log."""
        return assignments(to_plain(self._cfg_dict), repr)


def _refuse(value: object) -> str:
    raise UserError(f'its config holds a {type(value).__name__}, which is not plain data.')


def assignments(values: Mapping[str, Any], other: Callable[[Any], str] = _refuse) -> str:
    """Lines that mmengine reads back as ``values``. ``other`` writes what is not plain data."""
    return ''.join(f'{name} = {_literal(value, "", other)}\n' for name, value in values.items())


def _literal(value: Any, indent: str, other: Callable[[Any], str]) -> str:
    inner = indent + '    '
    text = partial(_literal, indent=inner, other=other)
    if isinstance(value, str):
        # Before it parses a config, mmengine fills in {{...}}, also inside strings.
        return ascii(value).replace('{', r'\x7b')
    if isinstance(value, float):
        return repr(float(value)).replace('inf', "float('inf')")
    if value is None or isinstance(value, int):
        return repr(value)
    if isinstance(value, Mapping) and all(map(_is_argument, value)):
        brackets, items = ('dict(', ')'), [f'{k}={text(v)}' for k, v in value.items()]
    elif isinstance(value, Mapping):
        brackets = '{', '}'
        items = [f'{text(k)}: {text(v)}' for k, v in value.items()]
    elif isinstance(value, list | tuple | range):
        brackets = ('[', ']') if isinstance(value, list) else ('(', ')')
        items = list(map(text, value))
    else:
        return other(value)

    line = ', '.join(items) + (',' if brackets[0] == '(' and len(items) == 1 else '')
    if '\n' in line or len(inner + line) > WIDTH:
        line = ''.join(f'\n{inner}{item},' for item in items) + f'\n{indent}'
    return line.join(brackets)


def _is_argument(key: object) -> bool:
    return (
        isinstance(key, str) and key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
    )
