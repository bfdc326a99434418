"""``omdet inspect``: the format, splits, classes and problems of a data set."""

import argparse
import json
import math
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from mmdet_omdet.printable import printable
from mmdet_omdet.progress import note
from mmdet_omdet.storage.writable import require_writable
from mmdet_omdet.table import aligned

if TYPE_CHECKING:
    from mmdet_omdet.apis.inspect import SplitSummary

_COUNTS = ('images', 'boxes', 'ignored', 'dropped')
_MOST_CLASSES = 30
_BAR = 24


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument('path', metavar='PATH', help='a folder or annotation file, as downloaded')
    parser.add_argument('--images', metavar='DIR', help='the images, if they are kept elsewhere')
    parser.add_argument('--json', action='store_true', help='print the counts as JSON')
    parser.add_argument(
        '--decode',
        action='store_true',
        help='look for damage and near-duplicates in every image, also of large splits',
    )
    parser.add_argument(
        '--out',
        type=Path,
        metavar='DIR',
        help='where to write the contact sheet (default: work_dirs/inspect; none with --json)',
    )


def run(args: argparse.Namespace) -> None:
    from mmdet_omdet.apis.contact_sheet import write_contact_sheet
    from mmdet_omdet.apis.inspect import inspect
    from mmdet_omdet.formats import open_data

    if args.out:
        require_writable(args.out.expanduser())
    source = open_data(args.path, args.images)
    result = inspect(source, args.decode)
    problems = [printable(problem) for problem in result.problems]
    if args.json:
        splits = {
            name: {key: getattr(split, key) for key in (*_COUNTS, 'classes')}
            for name, split in result.splits.items()
        }
        print(json.dumps({'format': source.format, 'splits': splits}, indent=2))
        for problem in problems:
            note(problem)
    else:
        counts = [(n, *(getattr(s, key) for key in _COUNTS)) for n, s in result.splits.items()]
        sections = [
            f'{printable(source.name)}: {source.format} format',
            _table(('split', *_COUNTS), counts),
            _class_histogram(result.splits),
            _size_histogram(result.splits),
            '\n  '.join(['Problems:', *problems]) if problems else 'No problems found.',
            printable(result.use or ''),
        ]
        print('\n\n'.join(filter(None, sections)))
    if (args.out or not args.json) and (sheet := write_contact_sheet(source, args.out)):
        (note if args.json else print)(f'Contact sheet: {sheet}')


def _class_histogram(splits: dict[str, 'SplitSummary']) -> str:
    totals: Counter[str] = Counter()
    for split in splits.values():
        totals.update(split.classes)
    rows = [
        (name, *(split.classes.get(name, 0) for split in splits.values()))
        for name, _ in totals.most_common(_MOST_CLASSES)
    ]
    table = _table(('class', *splits), rows, with_bars=True)
    if len(totals) > _MOST_CLASSES:
        table += f'\nand {len(totals) - _MOST_CLASSES:,} more classes, which --json lists'
    return table


def _size_histogram(splits: dict[str, 'SplitSummary']) -> str:
    sizes = [split.sizes for split in splits.values()]
    rows = [(name, *(counts[name] for counts in sizes)) for name in sizes[0]]
    return _table(('box size, px', *splits), rows, with_bars=True)


def _table(header: tuple[str, ...], rows: list[tuple], with_bars: bool = False) -> str:
    """Rows of a name and counts. A bar shows the sum of the counts."""
    sums = [sum(row[1:]) * with_bars for row in rows]
    bars = ['#' * math.ceil(_BAR * total / max(1, *sums)) for total in sums]
    lines = [
        [row[0][:40], *(f'{count:,}' for count in row[1:]), bar]
        for row, bar in zip(rows, bars, strict=True)
    ]
    return '\n'.join(aligned([[*header, ''], *lines], text_columns=(0, len(header))))
