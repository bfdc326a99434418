"""Run a study's trials side by side, and collect their figures in one table."""

import argparse
import json
import multiprocessing
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from mmdet_omdet.ranking.csv_text import csv_text

Figures = dict[str, float]


def arguments(description: str, *paths: str, **counts: int | list[int]) -> argparse.Namespace:
    """The paths and OUT, and an option for each of ``counts`` with that default."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    for name in (*paths, 'out'):
        parser.add_argument(name, type=Path)
    parser.add_argument('--jobs', type=int, default=1, help='trials at a time')
    parser.add_argument('--seeds', type=int, default=3)
    for name, default in counts.items():
        nargs = '+' if isinstance(default, list) else None
        parser.add_argument(f'--{name}', type=int, nargs=nargs, default=default)
    return parser.parse_args()


def run_all(
    trial: Callable[..., Figures],
    names: Sequence[str],
    cases: Sequence[tuple],
    out: Path,
    jobs: int,
) -> None:
    """Call ``trial(folder, *case)`` for each case that is not done yet. The seed comes last."""
    with ProcessPoolExecutor(jobs, multiprocessing.get_context('spawn')) as pool:
        results = list(pool.map(partial(_once, trial, out), cases))
    rows = [(*case, *figures.values()) for case, figures in zip(cases, results, strict=True)]
    (out / 'results.csv').write_text(csv_text([(*names, *results[0]), *rows]))
    by_case = defaultdict(list)
    for case, figures in zip(cases, results, strict=True):
        by_case[case[:-1]].append(figures.values())
    print(*names[:-1], *results[0], sep=' | ')
    for case, runs in by_case.items():
        spreads = (f'{np.mean(v):.3f} ± {np.std(v):.3f}' for v in zip(*runs, strict=True))
        print(*case, *spreads, sep=' | ')


def _once(trial: Callable[..., Figures], out: Path, case: tuple) -> Figures:
    folder = out / '_'.join(map(str, case)).replace(' ', '_')
    if not (folder / 'figures.json').exists():
        figures = {name: round(value, 4) for name, value in trial(folder, *case).items()}
        (folder / 'figures.json').write_text(json.dumps(figures))
    return json.loads((folder / 'figures.json').read_text())
