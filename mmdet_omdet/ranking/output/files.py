"""Write ranking.json, ranking.csv and report.html."""

import json
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from mmdet_omdet.ranking.csv_text import csv_text
from mmdet_omdet.ranking.output.report import render_report
from mmdet_omdet.ranking.result import ORDERS, Ranking
from mmdet_omdet.storage.atomic import atomic_path


def write_ranking(ranking: Ranking, folder: Path) -> None:
    """Replace the three files of an earlier run only when all the new ones are on the disk."""
    texts = {
        # The first in is the last out, so that whoever waits for it finds the others too.
        'ranking.json': json.dumps(asdict(ranking), indent=1, allow_nan=False),
        'ranking.csv': _csv(ranking),
        'report.html': render_report(ranking),
    }
    with ExitStack() as files:
        for name, text in texts.items():
            # A folder's name need not be valid Unicode.
            files.enter_context(atomic_path(folder / name)).write_text(text, 'utf-8', 'replace')


def _csv(ranking: Ranking) -> str:
    names = ranking.score_names
    bounds = [f'{name}_{end}' for name in ORDERS for end in ('low', 'high')]
    fields = ['chance_best', 'channels', 'parameters', 'gflops', 'source_ap', 'truth']
    rows = (
        [
            model.rank,
            model.name,
            *(model.scores.get(name) for name in names),
            *(end for name in ORDERS for end in model.intervals.get(name, (None, None))),
            *(getattr(model, field) for field in fields),
            ranking.ordered_by,
        ]
        for model in ranking.models
    )
    return csv_text([['rank', 'name', *names, *bounds, *fields, 'ordered_by'], *rows])
