"""The folder of ``omdet finetune``: one recipe, the runs of each model, and their tables."""

import hashlib
import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.finetuning.config import file_name, recipe_digest
from mmdet_omdet.formats.records import Split
from mmdet_omdet.ranking.csv_text import csv_text
from mmdet_omdet.ranking.sample import image_digests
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

    def __init__(self, path: Path, recipe: dict[str, Any], splits: Sequence[Split] = ()) -> None:
        self.path = path
        foreign = [name for name in (TRUTH_FILE, RUNS_FILE) if (path / name).exists()]
        if foreign and not (path / 'recipe.json').exists():
            raise UserError(f'{path} holds a {foreign[0]} of your own. Give another --out.')
        file, facts = path / 'recipe.json', recipe | _content(splits) | dict(format_version=FORMAT)
        stored = _read(file) if _has_runs(path, '*/') else {}
        if stored:
            stored['heads'] = self.heads_in(path)
        if stored and 'pixels' not in stored:  # 0.3.0 noted none, so only the files' times tell.
            times = (Path(one.image).stat().st_mtime for split in splits for one in split.records)
            if max(times, default=0) > file.stat().st_mtime:
                stored['pixels'] = None
        _declare(file, facts, stored)

    @staticmethod
    def heads_in(path: Path) -> str | None:
        """The ``heads`` of a folder's runs, if it has any. Those of 0.3.0 all had new ones."""
        return _read(path / 'recipe.json').get('heads', 'new') if _has_runs(path, '*/') else None

    def trials(self, model: str, weights: str, config: str, recipe: str, seeds: int) -> list[Trial]:
        """Prepare a model's runs. ``config`` is text; ``weights`` and ``recipe`` are digests."""
        folder = file_name(model)
        home = self.path / (folder if folder == model else f'{folder}_{text_digest(model)[:8]}')
        stored = _read(home / 'start.json') if _has_runs(home) else {}
        if stored and 'recipe' not in stored:
            stored['recipe'] = _released_recipe(home / 'config.py') or recipe
        _declare(home / 'start.json', dict(model=model, weights=weights, recipe=recipe), stored)
        if not stored:
            write_text(home / 'config.py', config)
        return [Trial(model, seed, home) for seed in range(seeds)]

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


def _content(splits: Sequence[Split]) -> dict[str, Any]:
    """What the results depend on, of the training and the validation split."""
    labels = hashlib.sha256()
    for record in (record for split in splits for record in split.records):
        labels.update(record.boxes.tobytes() + record.labels.tobytes() + record.ignored.tobytes())
    pixels = [(image_digests(one.records), [r.window for r in one.records]) for one in splits]
    crowds = [np.flatnonzero(record.crowd).tolist() for one in splits for record in one.records]
    return dict(
        labels=labels.hexdigest(),
        crowds=text_digest(json.dumps(crowds)),
        class_names=[split.classes for split in splits],
        pixels=text_digest(json.dumps(pixels)),
    )


def _released_recipe(config: Path) -> str | None:
    """Of runs from 0.3.0. Only its recipes for mmdet's own detectors have changed since."""
    from mmengine.config import Config

    from mmdet_omdet.zoo.building import without_downloads

    stored = Config.fromfile(config).to_dict() if config.exists() else None
    if stored is None or stored['model']['type'] == 'OmDet':
        return None
    return recipe_digest(stored | dict(model=without_downloads(stored['model'])))


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _declare(path: Path, facts: dict[str, Any], stored: dict[str, Any]) -> None:
    text = json.dumps(facts, indent=2)
    if changed := [key for key, own in json.loads(text).items() if stored.get(key, own) != own]:
        raise UserError(
            f'The runs in {path.parent} differ from these in: {", ".join(changed)}. Their figures '
            'cannot share a table. Give another --out, or go back to what they had.'
        )
    write_text(path, text)
