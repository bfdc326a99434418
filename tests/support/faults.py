"""A disk that fills up, and a user who presses Ctrl-C, in the middle of a file."""

import errno
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

# What is raised, the command's exit status, and what it says.
FAULTS = [
    pytest.param(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 1, 'Free some', id='full disk'),
    pytest.param(KeyboardInterrupt(), 130, 'interrupted', id='Ctrl-C'),
]


@contextmanager
def failing_write(error, folder, after=0):
    """Below ``folder``, ``after`` files are written whole. Of each later one, only half is."""
    written = []

    def halving(write):
        def replacement(path, content, *arguments, **options):
            if path.resolve().is_relative_to(folder):
                if len(written) >= after:
                    write(path, content[: len(content) // 2], *arguments, **options)
                    raise error
                written.append(path)
            return write(path, content, *arguments, **options)

        return replacement

    with pytest.MonkeyPatch.context() as patch:
        for name in ('write_text', 'write_bytes'):
            patch.setattr(Path, name, halving(getattr(Path, name)))
        yield


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def _zeroed(content, _):
    third = len(content) // 3
    return content[:third] + bytes(third) + content[2 * third :]


# What may become of a file, given its content and that of another.
DAMAGE = {
    'zeroed': _zeroed,
    'truncated': lambda content, _: content[: len(content) // 2],
    'empty': lambda content, _: b'',
    'swapped': lambda _, other: other,
}


def damage_files(paths, ways=tuple(DAMAGE)):
    """Damage each file, in each of the ways in turn."""
    before = [path.read_bytes() for path in paths]
    for index, path in enumerate(paths):
        path.write_bytes(DAMAGE[ways[index % len(ways)]](before[index], before[index - 1]))
