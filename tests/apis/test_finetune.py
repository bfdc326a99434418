import csv
import json
import os
from unittest.mock import Mock

import pytest
import torch
from PIL import Image
from support import runs
from support.layouts import write_file
from support.tiny_zoo import tiny_model, write_target, write_zoo

from mmdet_omdet.apis.finetune import finetune
from mmdet_omdet.apis.rank import rank
from mmdet_omdet.engine.loop import ScheduleLoop
from mmdet_omdet.engine.runner import OmDetRunner
from mmdet_omdet.errors import UserError
from mmdet_omdet.finetuning.runs import RunFolder
from mmdet_omdet.models.map_memo import MEMO
from mmdet_omdet.models.pretrained_pyramid import PretrainedPyramid

QUICK = dict(steps=2, batch_size=2, image_size=64)
FORMULA = '=1+1'


def rows(path):
    return list(csv.DictReader(path.open(encoding='utf-8')))


@pytest.fixture(scope='module')
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp('finetune')
    models = [
        tiny_model(folder, 'retina', FORMULA),
        dict(name='hub', timm='resnet18.a1_in1k'),
        dict(name='gone', checkpoint=str(folder / 'gone.pth')),
    ]
    return dict(target=write_target(folder / 'data', 6), zoo=write_zoo(folder / 'zoo.yaml', models))


@pytest.fixture(scope='module')
def truth(job, tmp_path_factory):
    return finetune(**job, **QUICK, seeds=2, out=tmp_path_factory.mktemp('truth'))


def test_the_truth_is_the_mean_of_the_runs_and_rank_reads_it(job, truth, tmp_path):
    table = rows(truth.file.with_name('runs.csv'))
    assert [(row['model'], row['seed']) for row in table] == [
        (name, seed) for name in (f"'{FORMULA}", 'hub') for seed in '01'
    ]
    measured = [
        json.loads((truth.file.parent / f'hub/seed_{seed}/metrics.json').read_bytes())['data']['AP']
        for seed in (0, 1)
    ]
    assert truth.maps['hub'] == pytest.approx(sum(measured) / 2)
    assert list(truth.skipped) == ['gone']
    ranking = rank(**job, truth=truth.file, image_size=64, out=tmp_path)
    assert {model.name: model.truth for model in ranking.models} == pytest.approx(truth.maps)


def test_seeds_give_different_models(truth):
    first, second = (
        torch.load(truth.file.parent / f'hub/seed_{seed}/model.pth')['state_dict'] for seed in '01'
    )
    key = 'backbone.fpn.lateral_convs.0.conv.weight'
    assert not torch.allclose(first[key], second[key], atol=0.01)


def test_a_fine_tuned_backbone_has_fixed_classes(job, truth, tmp_path, capsys):
    detect = ('detect', truth.file.parent / 'hub/seed_0', job['target'], '--out', tmp_path)
    assert runs.omdet(*detect, '--score-thr', 0) == 0
    assert json.loads((tmp_path / 'detections.json').read_bytes())
    assert runs.omdet(*detect, '--labels', 'unicorn') == 1
    assert 'fixed classes' in capsys.readouterr().err


def test_a_later_call_repeats_no_run_and_loses_none(job, truth, monkeypatch):
    monkeypatch.setattr(ScheduleLoop, 'run', lambda self: pytest.fail('trained again'))
    before = truth.file.read_bytes()
    assert finetune(**job, **QUICK, models=['hub'], out=truth.file.parent).maps == truth.maps
    assert truth.file.read_bytes() == before


def test_an_interrupted_run_goes_on_from_its_last_save(job, tmp_path, monkeypatch):
    steps, step = [], ScheduleLoop.run_iter

    def stopping_once(self, *args):
        steps.append(self.iter)
        self.save_minutes = 0
        if steps == [0, 1]:
            raise KeyboardInterrupt
        step(self, *args)

    monkeypatch.setattr(ScheduleLoop, 'run_iter', stopping_once)
    with pytest.raises(KeyboardInterrupt):
        finetune(**job, **QUICK, models=[FORMULA], out=tmp_path)
    assert not (tmp_path / 'truth.csv').exists()
    assert list(finetune(**job, **QUICK, models=[FORMULA], out=tmp_path).maps) == [FORMULA]
    assert steps == [0, 1, 1]


def test_a_run_whose_save_does_not_fit_starts_anew(job, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OmDetRunner, 'save_model', Mock(side_effect=KeyboardInterrupt))
        finetune(**job, **QUICK, models=[FORMULA], out=tmp_path)
    (save,) = tmp_path.glob('*/seed_0/last.pth')
    content = torch.load(save, weights_only=True)
    content['progress']['job']['labels'] = [0]
    torch.save(content, save)
    assert list(finetune(**job, **QUICK, models=[FORMULA], out=tmp_path).maps) == [FORMULA]
    said = capsys.readouterr().err
    assert 'starts anew' in said and '--' not in said


@pytest.mark.parametrize(
    ('change', 'cause'), [(dict(steps=3), 'steps'), (dict(image_size=96), 'scale')]
)
def test_another_recipe_is_kept_out_of_the_table(job, truth, change, cause):
    with pytest.raises(UserError, match=f'differ from these in: {cause}'):
        finetune(**job, **QUICK | change, out=truth.file.parent)


def repaint(data):
    Image.open(path := data / 'val/val0.png').rotate(180).save(path)


def rename(data):
    path = data / 'annotations/instances_val.json'
    path.write_text(path.read_text().replace('"red"', '"rust"'))


@pytest.fixture
def finished(job, tmp_path, monkeypatch):
    """A job whose folder has a result, for which nothing was trained."""

    def train(config, work_dir, **_):
        write_file(work_dir / 'metrics.json', dict(data=dict(AP=0.5, AP50=1)))
        write_file(work_dir / 'last.pth', '')

    monkeypatch.setattr('mmdet_omdet.apis.train.train', train)
    own = job | QUICK | dict(target=write_target(tmp_path / 'data', 2), out=tmp_path / 'out')
    finetune(**own, models=[FORMULA])
    return own | dict(models=[FORMULA])


def as_released(out):
    for path in (out / 'recipe.json', *out.glob('*/start.json')):
        added = ('pixels', 'class_names', 'crowds', 'objects', 'recipe')
        write_file(path, {k: v for k, v in json.loads(path.read_bytes()).items() if k not in added})


@pytest.mark.parametrize(('edit', 'cause'), [(repaint, 'pixels'), (rename, '.*class_names')])
def test_changed_data_does_not_get_the_old_truth(finished, edit, cause):
    edit(finished['target'])
    with pytest.raises(UserError, match=f'differ from these in: {cause}'):
        finetune(**finished)


def test_a_released_folder_notices_newer_images(finished):
    as_released(finished['out'])
    os.utime(finished['out'] / 'recipe.json', (0, 0))
    with pytest.raises(UserError, match='differ from these in: pixels'):
        finetune(**finished)


def test_a_released_folder_takes_more_runs_unless_the_recipe_has_changed(finished):
    as_released(finished['out'])
    assert finetune(**finished, seeds=2).maps == {FORMULA: 0.5}
    as_released(finished['out'])
    (config,) = finished['out'].glob('*/config.py')
    config.write_text(config.read_text() + "model['data_preprocessor']['batch_augments'] = []")
    with pytest.raises(UserError, match='differ from these in: recipe'):
        finetune(**finished)


def test_a_users_own_truth_is_not_replaced(job, tmp_path):
    (tmp_path / 'truth.csv').write_text('mine')
    with pytest.raises(UserError, match='truth.csv of your own'):
        finetune(**job, **QUICK, out=tmp_path)


def test_the_top_of_a_ranking_is_fine_tuned_in_processes_of_their_own(job, truth, tmp_path, capsys):
    (tmp_path / 'ranking.json').write_text(
        json.dumps(dict(models=[dict(name='hub'), dict(name='x')]))
    )
    options = ['--steps', 2, '--batch-size', 2, '--image-size', 64, '--jobs', 2]
    options += ['--ranking', tmp_path, '--top', 1, '--out', tmp_path / 'out']
    assert runs.omdet('finetune', '--target', job['target'], '--zoo', job['zoo'], *options) == 0
    assert [row['model'] for row in rows(tmp_path / 'out/truth.csv')] == ['hub']
    assert str(tmp_path / 'out/truth.csv') in capsys.readouterr().out
    here, there = (
        torch.load(folder / 'hub/seed_0/model.pth')['state_dict']
        for folder in (truth.file.parent, tmp_path / 'out')
    )
    key = 'backbone.fpn.fpn_convs.0.gn.bias'  # It starts at zero.
    assert torch.cosine_similarity(here[key], there[key], 0) > 0.9


def test_without_any_result_the_reasons_are_the_error(job, tmp_path):
    with pytest.raises(UserError, match='No model could be fine-tuned.\n  gone: .*gone.pth'):
        finetune(**job, **QUICK, models=['gone'], out=tmp_path)


def test_head_tuning_keeps_the_network_and_learns_the_same_from_remembered_maps(
    job, tmp_path, monkeypatch
):
    import timm

    def weights(out):
        finetune(**job, **QUICK | dict(steps=6), models=['hub'], tune='head', out=out)
        return torch.load(out / 'hub/seed_0/model.pth')['state_dict']

    passes, levels = [], PretrainedPyramid._levels
    monkeypatch.setattr(
        PretrainedPyramid, '_levels', lambda *args: passes.append(1) or levels(*args)
    )
    remembered = weights(tmp_path / 'remembered')
    assert len(passes) <= 8  # The images of both splits; the batches hold 14.
    assert MEMO.network is None
    monkeypatch.setattr(MEMO, 'serve', lambda network: None)
    torch.testing.assert_close(remembered, weights(tmp_path / 'plain'), atol=2e-3, rtol=0)
    start = timm.create_model('resnet18.a1_in1k', pretrained=True).layer4[1].conv2.weight
    assert torch.equal(
        remembered['backbone.pretrained.backbone.model.layer4.1.conv2.weight'], start
    )
    assert remembered['backbone.fpn.fpn_convs.0.gn.bias'].abs().max() > 1e-4


def test_a_models_truth_is_the_mean_of_its_seeds_best_first(tmp_path):
    folder = RunFolder(tmp_path, {})
    for model, aps in dict(low=[0.1, 0.2], high=[0.5, 0.3]).items():
        for trial, ap in zip(folder.trials(model, 'weights', '', 'recipe', 2), aps, strict=True):
            trial.work_dir.mkdir()
            (trial.work_dir / 'metrics.json').write_text(json.dumps(dict(data=dict(AP=ap, AP50=1))))
    assert list(folder.write_tables().items()) == [('high', 0.4), ('low', pytest.approx(0.15))]


def test_a_fault_in_one_model_stops_no_other_and_binds_no_options(job, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(PretrainedPyramid, 'forward', lambda *args: 1 / 0)
        with pytest.raises(UserError, match='hub: ZeroDivisionError'):
            finetune(**job, **QUICK | dict(batch_size=3), models=['hub'], out=tmp_path)
        truth = finetune(**job, **QUICK, models=['hub', FORMULA], out=tmp_path)
    assert (list(truth.maps), list(truth.skipped)) == ([FORMULA], ['hub'])
