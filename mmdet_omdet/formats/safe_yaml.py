"""Read YAML as text, lists and mappings, within limits."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.text_files import read_text

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_EXPANDED = 8 << 20
"""Characters and values in the document once every alias is written out."""


class _TextLoader(yaml.SafeLoader):
    """Leaves ``no``, ``1`` and ``null`` as text: they are names more often than not."""

    yaml_implicit_resolvers: dict[Any, Any] = {}


_TextLoader.add_implicit_resolver('tag:yaml.org,2002:merge', re.compile('^<<$'), ['<'])
_TextLoader.add_implicit_resolver('tag:yaml.org,2002:null', re.compile('^$'), [''])


@dataclass
class _Open:
    """A list or mapping whose end has not come yet."""

    anchor: str | None
    is_mapping: bool
    size: int = 1
    depth: int = 1
    children: int = 0
    keys: set[str] = field(default_factory=set)


def read_yaml(path: str | Path) -> Any:
    """The document, with every scalar as a string and an empty value as None."""
    # YAML forbids the tabs that editors leave at the ends of lines.
    text = '\n'.join(map(str.rstrip, read_text(path, MAX_BYTES).splitlines()))
    try:
        _check(text)
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f'{path}, line {line}: {error.problem}. Correct the YAML.') from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # The last three come from values that contradict their tag, such as `!!int x`.
        raise UserError(f'{path}: {str(error).splitlines()[0]}. Correct the YAML.') from None


def _check(text: str) -> None:
    """Hold the document against the limits, before anything is built from it."""
    stack = [_Open(None, False)]
    anchors: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open(event.anchor, isinstance(event, yaml.MappingStartEvent)))
            # An alias within what it names would make the document endless.
            anchors[event.anchor] = MAX_EXPANDED, 0
            size = depth = 0
        elif isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            size, depth = anchors[done.anchor] = done.size, done.depth
        elif isinstance(event, yaml.AliasEvent):
            size, depth = anchors.get(event.anchor, (1, 0))
        elif isinstance(event, yaml.ScalarEvent):
            size, depth = anchors[event.anchor] = 1 + len(event.value), 0
            if stack[-1].is_mapping and stack[-1].children % 2 == 0:
                if event.value in stack[-1].keys:
                    raise _refusal(event, f'the key {event.value!r} is given twice')
                stack[-1].keys.add(event.value)
        else:
            continue
        parent = stack[-1]
        parent.size += size
        parent.depth = max(parent.depth, depth + 1)
        parent.children += size > 0
        if len(stack) - 1 + depth > MAX_DEPTH:
            raise _refusal(event, f'nested more than {MAX_DEPTH} levels deep')
        if parent.size > MAX_EXPANDED:
            raise _refusal(event, f'aliases expand to more than {MAX_EXPANDED:,} characters')


def _refusal(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
