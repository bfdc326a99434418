"""The folder of ``omdet finetune``: one recipe, the runs of each model, and their tables."""

import json
import statistics
from collections import defaultdict
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from mmdet_omdet.errors import UserError
from mmdet_omdet.finetuning.config import file_name
from mmdet_omdet.ranking.csv_text import csv_text
from mmdet_omdet.storage.atomic import write_text
from mmdet_omdet.storage.digest import text_digest

FORMAT = 1
TRUTH_FILE, RUNS_FILE = 'truth.csv', 'runs.csv'


@dataclass(frozen=True, order=True)
class Outcome:
    """A run's COCO AP on held-out images, from 0 to 1."""

    model: str
    seed: int
    ap: float
    ap50: float


@dataclass(frozen=True)
class Trial:
    """One run. ``home`` is its model's folder."""

    model: str
    seed: int
    home: Path

    @property
    def config(self) -> Path:
        return self.home / 'config.py'

    @property
    def work_dir(self) -> Path:
        return self.home / f'seed_{self.seed}'

    def outcome(self) -> Outcome | None:
        """``None`` until the run has ended."""
        path = self.work_dir / 'metrics.json'
        if not path.exists():
            return None
        (figures,) = json.loads(path.read_bytes()).values()
        return Outcome(self.model, self.seed, figures['AP'], figures['AP50'])


class RunFolder:
    """Refuses runs of a second recipe, which must never meet the first in one table."""

    def __init__(self, path: Path, recipe: dict[str, Any]) -> None:
        self.path = path
        foreign = [name for name in (TRUTH_FILE, RUNS_FILE) if (path / name).exists()]
        if foreign and not (path / 'recipe.json').exists():
            raise UserError(f'{path} holds a {foreign[0]} of your own. Give another --out.')
        _declare(path / 'recipe.json', recipe | dict(format_version=FORMAT), _has_runs(path, '*/'))

    def trials(self, model: str, weights: str, config: str, seeds: int) -> list[Trial]:
        """Prepare the runs of a model, whose ``weights`` are a digest and ``config`` is text."""
        folder = file_name(model)
        home = self.path / (folder if folder == model else f'{folder}_{text_digest(model)[:8]}')
        _declare(home / 'start.json', dict(model=model, weights=weights), _has_runs(home))
        trials = [Trial(model, seed, home) for seed in range(seeds)]
        if not _has_runs(home):
            write_text(trials[0].config, config)
        return trials

    def write_tables(self) -> dict[str, float]:
        """List all runs that have ended, earlier ones too. Returns the means, best first."""
        outcomes = sorted(filter(None, (trial.outcome() for trial in self._begun())))
        by_model = defaultdict(list)
        for outcome in outcomes:
            by_model[outcome.model].append(outcome.ap)
        means = {model: statistics.mean(values) for model, values in by_model.items()}
        means = dict(sorted(means.items(), key=lambda item: -item[1]))
        runs = [('model', 'seed', 'AP', 'AP50'), *map(astuple, outcomes)]
        write_text(self.path / RUNS_FILE, csv_text(runs))
        write_text(self.path / TRUTH_FILE, csv_text([('model', 'mAP'), *means.items()]))
        return means

    def _begun(self) -> list[Trial]:
        return [
            Trial(json.loads(start.read_bytes())['model'], int(seed), start.parent)
            for start in self.path.glob('*/start.json')
            for run in start.parent.glob('seed_*')
            if (seed := run.name.removeprefix('seed_')).isdecimal()
        ]


def _has_runs(folder: Path, between: str = '') -> bool:
    """Whether a run has left anything. One that failed at once binds nobody to its options."""
    return any(any(folder.glob(f'{between}seed_*/{name}')) for name in ('*.json', '*.pth'))


def _declare(path: Path, facts: dict[str, Any], is_binding: bool) -> None:
    text = json.dumps(facts, indent=2)
    stored = json.loads(path.read_bytes() if is_binding and path.exists() else text)
    if changed := [key for key, value in json.loads(text).items() if stored.get(key) != value]:
        raise UserError(
            f'The runs in {path.parent} differ from these in: {", ".join(changed)}. Repeat their '
            'options, or give another --out.'
        )
    write_text(path, text)
