"""Rank a zoo of pre-trained detectors for a data set."""

import math
from collections.abc import Sequence
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.finetuning.config import file_name, write_config
from mmdet_omdet.finetuning.target import TrainingData
from mmdet_omdet.formats import DataSource, find_target, open_data
from mmdet_omdet.formats.records import Split
from mmdet_omdet.printable import printable
from mmdet_omdet.progress import note
from mmdet_omdet.ranking.evaluation import evaluate
from mmdet_omdet.ranking.ordering import order_models
from mmdet_omdet.ranking.output.files import write_ranking
from mmdet_omdet.ranking.processes import Processes
from mmdet_omdet.ranking.resize import Resize
from mmdet_omdet.ranking.result import ORDERS, Ranking
from mmdet_omdet.ranking.sample import draw_sample
from mmdet_omdet.ranking.summary import summarise
from mmdet_omdet.ranking.truth import read_truth
from mmdet_omdet.ranking.zoo_scores import score_zoo
from mmdet_omdet.storage.writable import require_writable
from mmdet_omdet.zoo.entries import ZooEntry, read_zoo, select


def rank(
    target: str | Path,
    *,
    data_root: str | Path = 'data',
    images: str | Path | None = None,
    split: str | None = None,
    max_images: int | None = None,
    image_size: str | int | None = None,
    zoo: str | Path | None = None,
    models: Sequence[str] | None = None,
    device: str | None = None,
    truth: str | Path | None = None,
    order_by: str = ORDERS[0],
    mu: float = 1.0,
    knas: bool = False,
    out: str | Path | None = None,
) -> Ranking:
    """Score each model without fine-tuning, and write the results to ``out``.

    The arguments are the options of ``omdet rank``. Under torchrun every process returns the
    ranking, and the first writes it.
    """
    if max_images is not None and max_images < 1:
        raise UserError(f'--max-images is {max_images}; give 1 or more')
    if not (math.isfinite(mu) and mu >= 0):
        raise UserError(f'--mu is {mu}; give a number from 0 up')
    if order_by not in ORDERS:
        raise UserError(f'--order-by is {order_by!r}; give {" or ".join(ORDERS)}')
    resize, processes = Resize.parse(image_size), Processes.of_environment()
    whole_zoo = read_zoo(zoo)
    entries = select(whole_zoo, models) if models else whole_zoo
    true_maps = _truth(Path(truth), whole_zoo, entries) if truth else {}

    path = find_target(target, data_root)
    source = open_data(path, images)
    data = source.read(split) if split else source.read_training()
    folder = _output_folder(out, source, data)
    for problem in data.problems if processes.is_first else ():
        note(printable(problem))
    sample = draw_sample(data, resize, max_images)
    require_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)

    found = score_zoo(entries, sample, processes, device, knas)
    summary = summarise(source.name, source.format, data, sample, resize)
    ranking = order_models(found.scored, found.skipped, summary, mu, order_by)
    if truth:
        for model in ranking.models:
            model.truth = true_maps.get(model.name)
        ranking.evaluation = evaluate(ranking)
        if lacking := [model.name for model in ranking.models if model.truth is None]:
            ranking.notes.append(f'Left out of the agreement, having no mAP: {", ".join(lacking)}.')
        if ranking.evaluation is None:
            ranking.notes.append('No agreement: fewer than two ranked models have an mAP.')
    if processes.is_first:
        winner = next(entry for entry in entries if entry.name == ranking.models[0].name)
        try:
            training = TrainingData.of(path, images, data, sample)
            ranking.finetune = write_config(winner, training, folder)
        except UserError as error:
            ranking.notes.append(f'No fine-tuning config for {winner.name}: {error}')
        ranking.folder = str(folder)
        write_ranking(ranking, folder)
    return ranking


def _truth(path: Path, whole_zoo: list[ZooEntry], entries: list[ZooEntry]) -> dict[str, float]:
    truth = read_truth(path, [entry.name for entry in whole_zoo])
    known = sum(entry.name in truth for entry in entries)
    if known < min(2, len(entries)):
        raise UserError(
            f'{path} gives an mAP for {known} of the models to rank, and a comparison needs two. '
            f'Name them as the zoo does, such as {entries[0].name!r}'
        )
    return truth


def _output_folder(out: str | Path | None, source: DataSource, data: Split) -> Path:
    if out is not None:
        return Path(out).expanduser().absolute()
    folder = Path('work_dirs', 'rank', file_name(source.name)).absolute()
    source.keep_clear_of(folder, data, '--out')
    return folder
