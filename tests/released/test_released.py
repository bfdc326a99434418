"""Files that release 0.3.0 wrote open, and give the results that it got. See record.py."""

import csv
import json
from functools import partial
from pathlib import Path

import pytest
from released import jobs
from released.stand_ins import read_recorded, write_files

FILES, RESULTS = read_recorded('files'), read_recorded('results')
RANKING = json.loads(FILES['ranked/ranking.json'])


@pytest.fixture(autouse=True)
def _in_the_folder_of_the_files(tmp_path, monkeypatch, float32):
    monkeypatch.chdir(tmp_path)
    jobs.write_data(tmp_path)
    write_files(FILES, tmp_path.resolve())


def assert_same_detections(found, recorded, tolerance):
    """Of the best few. Two with nearly the same score may have changed places."""
    best = [score for _, score, *_ in found[: len(recorded)]]
    assert best == pytest.approx([score for _, score, *_ in recorded], rel=tolerance)
    for label, score, *box in recorded:
        alike = [label, pytest.approx(score, rel=tolerance), pytest.approx(box, abs=50 * tolerance)]
        assert alike in [[label, score, box] for label, score, *box in found]


def runs():
    with Path('tuned/runs.csv').open(encoding='utf-8') as file:
        return {(row['model'], row['seed']): float(row['AP']) for row in csv.DictReader(file)}


@pytest.mark.parametrize('name', jobs.DETECTIONS)
def test_a_model_detects_the_same(name, monkeypatch):
    if name == 'OmDet with a new word':  # The release always guessed.
        monkeypatch.setattr(jobs, 'OmDetInferencer', partial(jobs.OmDetInferencer, any_word=True))
    assert_same_detections(jobs.DETECTIONS[name](), RESULTS[name], 1e-3)


@pytest.mark.parametrize('name', jobs.TRAININGS)
def test_training_leads_to_the_same_model(name):
    assert_same_detections(jobs.TRAININGS[name](), RESULTS[name], 1e-2)


def test_a_zoo_file_gives_the_same_ranking():
    models = jobs.rank('today')['models']
    assert [model['name'] for model in models] == [model['name'] for model in RANKING['models']]
    for model, recorded in zip(models, RANKING['models'], strict=True):
        scores = {name: model['scores'][name] for name in recorded['scores']}
        assert scores == pytest.approx(recorded['scores'], rel=2e-3, abs=2e-3)
        for fact in ('channels', 'parameters', 'gflops', 'scheme', 'source_dataset', 'source_ap'):
            assert model[fact] == pytest.approx(recorded[fact])


def test_repeating_a_fine_tuning_trains_nothing_and_keeps_its_truth():
    before, model = runs(), Path('tuned/resnet/seed_0/model.pth')
    written = model.stat().st_mtime_ns
    jobs.finetune('--models', 'resnet')
    assert model.stat().st_mtime_ns == written
    assert runs() == before
    assert Path('tuned/truth.csv').read_text(encoding='utf-8') == FILES['tuned/truth.csv']


def test_a_fine_tuning_takes_another_seed():
    before = runs()
    jobs.finetune('--models', 'resnet', '--seeds', 2)
    assert runs().items() > before.items()
    assert set(runs()) == {('resnet', '0'), ('resnet', '1')}


def test_a_fine_tuning_takes_the_leaders_of_a_ranking():
    before = runs()
    jobs.finetune('--ranking', 'ranked', '--top', 2)
    assert runs().items() > before.items()
    leaders = {(model['name'], '0') for model in RANKING['models'][:2]}
    assert set(runs()) == leaders | set(before)
