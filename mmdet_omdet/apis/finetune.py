"""Fine-tune the models of a zoo with one recipe, to learn how they really rank."""

import json
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.finetuning.config import described_config, file_name
from mmdet_omdet.finetuning.runs import TRUTH_FILE, RunFolder, Trial
from mmdet_omdet.finetuning.target import BriefRun, TrainingData
from mmdet_omdet.formats import find_target, open_data
from mmdet_omdet.printable import printable
from mmdet_omdet.progress import note
from mmdet_omdet.ranking.resize import Resize
from mmdet_omdet.ranking.sample import draw_sample
from mmdet_omdet.zoo.entries import ZooEntry, read_zoo, select
from mmdet_omdet.zoo.identity import fingerprint


@dataclass
class Truth:
    """What fine-tuning gave.

    Attributes:
        file: The truth.csv, which holds ``maps``.
        maps: Each model's AP on held-out images, as the mean over the seeds; best first.
        skipped: Why the other models have none.
    """

    file: Path
    maps: dict[str, float]
    skipped: dict[str, str]


def finetune(
    target: str | Path,
    *,
    data_root: str | Path = 'data',
    images: str | Path | None = None,
    zoo: str | Path | None = None,
    models: Sequence[str] | None = None,
    ranking: str | Path | None = None,
    top: int = 3,
    tune: str = 'full',
    heads: str | None = None,
    steps: int = 300,
    batch_size: int = 4,
    image_size: str | int = 320,
    seeds: int = 1,
    jobs: int = 1,
    out: str | Path | None = None,
) -> Truth:
    """Train and measure each model, and write truth.csv; see ``omdet finetune``.

    Runs that ``out`` already holds are not repeated, and unfinished ones are resumed.
    """
    counts = {'top': top, 'steps': steps, 'batch-size': batch_size, 'seeds': seeds, 'jobs': jobs}
    for option, value in counts.items():
        if value < 1:
            raise UserError(f'--{option} is {value}; give 1 or more')
    if tune not in ('full', 'head'):
        raise UserError(f'--tune is {tune!r}; give full or head')
    if heads not in (None, 'kept', 'new'):
        raise UserError(f'--heads is {heads!r}; give kept or new')
    entries = _chosen(read_zoo(zoo), models, ranking, top)
    path = find_target(target, data_root)
    source = open_data(path, images)
    split = source.read_training()
    place = Path(out or Path('work_dirs', 'finetune', file_name(source.name)))
    place = place.expanduser().absolute()
    if out is None:
        source.keep_clear_of(place, split, '--out')
    data = TrainingData.of(path, images, split, draw_sample(split, Resize.parse(image_size), None))
    brief = BriefRun(tune, steps, batch_size, heads or RunFolder.heads_in(place) or 'kept')
    recipe = asdict(brief) | asdict(data) | dict(schedule=brief.schedule)
    folder = RunFolder(place, recipe, [split, source.read_held_out(prefer='val')])

    trials, skipped = [], {}
    for entry in entries:
        try:
            start = fingerprint(entry), *described_config(entry, data, brief)
        except UserError as error:
            skipped[entry.name] = str(error)
            continue
        trials += folder.trials(entry.name, *start, seeds)

    waiting = [trial for trial in trials if trial.outcome() is None]
    run = partial(_run, {entry.name: entry for entry in entries}, data, brief)
    for trial, failure in _run_all(run, waiting, jobs):
        if failure:
            skipped[trial.model] = failure
        elif outcome := trial.outcome():
            folder.write_tables()
            note(f'{printable(trial.model)}, seed {trial.seed}: AP {outcome.ap:.3f}')
    if not any(trial.outcome() for trial in trials):
        reasons = (f'  {printable(name)}: {reason}' for name, reason in skipped.items())
        raise UserError('\n'.join(['No model could be fine-tuned.', *reasons]))
    return Truth(place / TRUTH_FILE, folder.write_tables(), skipped)


def _chosen(
    zoo: list[ZooEntry], models: Sequence[str] | None, ranking: str | Path | None, top: int
) -> list[ZooEntry]:
    if ranking is None:
        return select(zoo, models) if models else zoo
    if models:
        raise UserError('Give --models or --ranking, not both.')
    path = Path(ranking).expanduser()
    path = path / 'ranking.json' if path.is_dir() else path
    try:
        names = [str(model['name']) for model in json.loads(path.read_bytes())['models']]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f'{path} is not the ranking.json that "omdet rank" writes.') from error
    return select(zoo, names[:top])


def _run_all(run: Callable, trials: list[Trial], jobs: int) -> Iterator[tuple[Trial, str | None]]:
    if jobs == 1:
        from mmdet_omdet.models.map_memo import MEMO

        try:
            yield from ((trial, run(trial, jobs)) for trial in trials)
        finally:
            MEMO.serve(None)
        return
    waiting = list(reversed(trials))
    running: dict[Future, Trial] = {}
    try:
        with ProcessPoolExecutor(jobs, multiprocessing.get_context('spawn')) as pool:
            while waiting or running:
                # No more than can start at once: after Ctrl-C a worker would take the next.
                while waiting and len(running) < jobs:
                    trial = waiting.pop()
                    running[pool.submit(run, trial, jobs)] = trial
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), future.result()
    except BrokenExecutor as error:
        raise UserError(
            'A run was killed, probably for want of memory. Repeat the command with fewer --jobs.'
        ) from error


def _run(
    entries: dict[str, ZooEntry], data: TrainingData, brief: BriefRun, trial: Trial, jobs: int
) -> str | None:
    """Train and measure, and return the reason if that fails."""
    import torch

    from mmdet_omdet.apis.train import train
    from mmdet_omdet.engine.work_dir import PROGRESS_FILE, CannotResume
    from mmdet_omdet.finetuning.recipe import training_config
    from mmdet_omdet.models.map_memo import MEMO

    if jobs > 1:
        torch.set_num_threads(max(min((os.cpu_count() or 1) // jobs, torch.get_num_threads()), 1))
    workers = 2 if jobs == 1 and torch.cuda.is_available() else 0
    MEMO.serve(trial.home if brief.tune == 'head' else None)
    progress = trial.work_dir / PROGRESS_FILE
    try:
        config = training_config(entries[trial.model], data, brief)
        config.train_dataloader.num_workers = config.val_dataloader.num_workers = workers
        run = partial(train, config, work_dir=trial.work_dir, seed=trial.seed)
        try:
            run(resume=progress.exists(), overwrite=not progress.exists())
        except CannotResume:
            note(
                f'The unfinished run in {trial.work_dir} differs from this one, which starts anew.'
            )
            run(overwrite=True)
    except UserError as error:
        return str(error)
    except Exception as error:  # A model's own code may raise anything, and the others must go on.
        return f'{type(error).__name__}: {error}'
    progress.unlink()  # With the optimiser's state, it is three times the model.
    return None
