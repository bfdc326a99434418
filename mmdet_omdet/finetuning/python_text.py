"""Plain data as the Python of an mmdet config."""

import keyword
from collections.abc import Mapping
from typing import Any

from mmdet_omdet.errors import UserError

WIDTH = 80


def assignments(values: Mapping[str, Any]) -> str:
    return ''.join(f'{name} = {_literal(value, "")}\n' for name, value in values.items())


def _literal(value: Any, indent: str) -> str:
    inner = indent + '    '
    if isinstance(value, str):
        # Before it parses a config, mmengine fills in {{...}}, also inside strings.
        return ascii(value).replace('{', r'\x7b')
    if isinstance(value, float):
        return repr(float(value)).replace('inf', "float('inf')")
    if value is None or isinstance(value, int):
        return repr(value)
    if isinstance(value, Mapping) and all(map(_is_argument, value)):
        brackets, items = ('dict(', ')'), [f'{k}={_literal(v, inner)}' for k, v in value.items()]
    elif isinstance(value, Mapping):
        brackets = '{', '}'
        items = [f'{_literal(k, inner)}: {_literal(v, inner)}' for k, v in value.items()]
    elif isinstance(value, list | tuple | range):
        brackets = ('[', ']') if isinstance(value, list) else ('(', ')')
        items = [_literal(item, inner) for item in value]
    else:
        raise UserError(f'its config holds a {type(value).__name__}, which is not plain data.')

    line = ', '.join(items) + (',' if brackets[0] == '(' and len(items) == 1 else '')
    if '\n' in line or len(inner + line) > WIDTH:
        line = ''.join(f'\n{inner}{item},' for item in items) + f'\n{indent}'
    return line.join(brackets)


def _is_argument(key: object) -> bool:
    return (
        isinstance(key, str) and key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
    )
