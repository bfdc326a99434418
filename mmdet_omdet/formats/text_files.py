"""Read text and JSON files, with errors that name the file, the line and the cause."""

import codecs
import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from mmdet_omdet.errors import UserError

T = TypeVar('T')

MAX_SMALL_FILE = 16 << 20
"""Bytes in the annotation file of one image, or in a list of names."""
MAX_LIST_FILE = 1 << 30
"""Bytes in a text file that covers a whole split."""
READ_ONLY = os.O_RDONLY | getattr(os, 'O_BINARY', 0)


def read_bytes(path: str | Path, limit: int = MAX_SMALL_FILE) -> bytes:
    """The content of a file that is no larger than ``limit``."""
    # Without Python's buffered file object, 100,000 small files are read in half the time.
    descriptor = os.open(path, READ_ONLY)
    try:
        data = os.read(descriptor, 1 << 16)
        if len(data) == 1 << 16:
            size = os.fstat(descriptor).st_size
            if size > limit:
                raise UserError(
                    f'{path} has {size:,} bytes, and the limit for such a file is {limit:,}. '
                    'Is it the right file?'
                )
            data += os.read(descriptor, size)
        return data
    finally:
        os.close(descriptor)


def read_text(path: str | Path, limit: int = MAX_SMALL_FILE) -> str:
    try:
        return read_bytes(path, limit).decode('utf-8-sig')
    except UnicodeDecodeError as error:
        line = error.object.count(b'\n', 0, error.start) + 1
        raise UserError(f'{path}, line {line}: not UTF-8 text. Save the file as UTF-8.') from None


def read_lines(path: str | Path, limit: int = MAX_SMALL_FILE) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number."""
    lines = enumerate(map(str.strip, read_text(path, limit).splitlines()), 1)
    return [(number, line) for number, line in lines if line]


def read_ends(path: str, size: int = 1 << 16) -> bytes:
    """The start and the end of a file, enough to recognise its format."""
    with open(path, 'rb') as file:
        head = file.read(size)
        file.seek(max(len(head), file.seek(0, os.SEEK_END) - size))
        return head.removeprefix(codecs.BOM_UTF8).lstrip() + file.read()


def read_json(path: str, schema: type[T]) -> T:
    """Parse a JSON file into ``schema``, skipping other fields; numbers may be strings."""
    if not os.path.getsize(path):
        raise UserError(f'{path} is empty. Download or export it again.')
    with open(path, 'rb') as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    if data[:3] == codecs.BOM_UTF8:
        data = data[3:]
    return _decode(msgspec.json.Decoder(schema, strict=False), data, path)


def read_json_lines(path: str, schema: type[T]) -> Iterator[tuple[int, T]]:
    """Parse each line of a JSON Lines file into ``schema``, and give it with its number."""
    decoder = msgspec.json.Decoder(schema, strict=False)
    with open(path, 'rb') as file:
        for number, line in enumerate(file, 1):
            if line := line.removeprefix(codecs.BOM_UTF8).strip().rstrip(b','):
                yield number, _decode(decoder, line, path, number)


def _decode(decoder: Any, data: bytes | memoryview, path: str, line: int | None = None) -> Any:
    try:
        return decoder.decode(data)
    except RecursionError:
        cause = 'nested too deeply to be annotations'
    except UnicodeDecodeError:
        cause = 'not UTF-8 text'
    except msgspec.DecodeError as error:
        cause = str(error)
        if byte := re.search(r'\(byte (\d+)\)', cause):
            before, after = data[: int(byte[1])], bytes(data[int(byte[1]) :][:12])
            cause += f' at {after.decode(errors="replace")!r}'
            steps = range(0, len(before), 1 << 24)
            line = (line or 1) + sum(
                bytes(before[at : at + (1 << 24)]).count(b'\n') for at in steps
            )
    where = f'{path}, line {line}' if line else path
    raise UserError(f'{where}: {cause}. Correct the file, or export it again as UTF-8 JSON.')
