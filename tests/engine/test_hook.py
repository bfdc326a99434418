"""mmengine's hooks under our runner, and ours under mmengine's."""

import shutil

import pytest
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from support import layouts
from support.runs import omdet, thin_config, train, train_arguments

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.apis.configs import load_config, use_sources
from mmdet_omdet.apis.train import train as train_in_python
from mmdet_omdet.engine.process_state import restoring_process_state
from mmdet_omdet.engine.runner import OmDetRunner

WEIGHT = 'roi_head.blocks.0.fc_reg.weight'
EMA = "custom_hooks = [dict(type='EMAHook', momentum=0.5, update_buffers={})]"
EPOCHS = dict(type='EpochBasedTrainLoop', max_epochs=2)


@pytest.fixture(scope='module')
def home(tmp_path_factory):
    root = tmp_path_factory.mktemp('hooks')
    layouts.yolo(root / 'boxes', classes=('tomato', 'lawn', 'sky'), count=8)
    train(root / 'base', layouts.yolo(root / 'pets'), config=thin_config(root))
    return root


def read(path):
    return torch.load(path, weights_only=True)


def config_for(home, folder, *lines):
    config = load_config(thin_config(folder, *lines))
    entries = [dict(path=str(home / 'boxes'))]
    use_sources(config, train=entries, val=entries, test=entries)
    config.visualizer = None
    config.update(work_dir=str(folder), load_from=str(home / 'base' / 'model.pth'))
    return config


class Recorder(Hook):
    """Notes each call, with where the run stands and whether a hook would take it for the end."""

    def __init__(self):
        self.calls = []
        for stage in set(Hook.stages) - {'before_save_checkpoint'}:
            setattr(self, stage, lambda runner, stage=stage, **given: self.note(stage, runner))

    def note(self, stage, runner):
        ends = self.is_last_train_epoch(runner), self.is_last_train_iter(runner)
        self.calls.append((stage, runner.epoch, runner.iter, *ends))


def test_hooks_are_called_as_mmengine_calls_them(home, tmp_path):
    calls = []
    for kind, loop in ((Runner, EPOCHS), (OmDetRunner, EPOCHS | dict(type='ScheduleLoop'))):
        config = config_for(home, tmp_path)
        config.train_cfg = dict(loop, val_interval=1)
        config.work_dir = str(tmp_path / kind.__name__)
        with restoring_process_state():
            runner = kind.from_cfg(config)
            runner.register_hook(recorder := Recorder())
            runner.train()
        calls.append(recorder.calls)
    assert calls[1] == calls[0]
    assert [call[0] for call in calls[0]].count('after_train_epoch') == 2


@pytest.mark.parametrize('update_buffers', [False, True])
def test_the_model_is_the_average_also_after_a_resume(update_buffers, home, tmp_path):
    saver = 'default_hooks = dict(checkpoint=dict(by_epoch=False, interval=1))'
    job = dict(config=thin_config(tmp_path, EMA.format(update_buffers), saver))
    start = ['--from', home / 'base']
    train(tmp_path, home / 'boxes', **job, steps=2, options=start)
    train(tmp_path, home / 'boxes', **job, steps=3, options=[*start, '--resume'])
    files = [read(tmp_path / f'iter_{step}.pth') for step in (1, 2, 3)]
    first, second, third = (file['ema_state_dict'][f'module.{WEIGHT}'] for file in files)
    assert not torch.equal(second, third)
    average = read(tmp_path / 'model.pth')['state_dict'][WEIGHT]
    torch.testing.assert_close(average, first / 4 + second / 4 + third / 2)
    assert set(OmDetInferencer(tmp_path).labels) == {'tomato', 'lawn', 'sky'}


def test_an_averaged_prompt_is_that_of_its_model(home, tmp_path):
    options = ['--from', home / 'base', '--tune', 'prompt']
    train(tmp_path, home / 'boxes', config=thin_config(tmp_path, EMA.format(True)), options=options)
    prompted = OmDetInferencer(home / 'base', prompt=tmp_path / 'prompt.pth')
    features = prompted.label_features()
    assert (features == OmDetInferencer(tmp_path).label_features()).all()
    untuned = prompted.detector.text_encoder.tower.phrases(prompted.labels, prompted.device)
    assert abs(features - untuned.numpy()).max() > 0.01


@pytest.mark.skipif(torch.__version__ < '2.6', reason="mmengine's own files need a newer torch")
def test_mmengines_runner_saves_an_average_with_labels(home, tmp_path):
    saver = "default_hooks = dict(checkpoint=dict(type='CheckpointHook', interval=1))"
    config = config_for(home, tmp_path, EMA.format(True), saver)
    config.train_cfg, config.load_from = EPOCHS | dict(max_epochs=1), None
    config.custom_hooks.append(dict(type='OmDetHook'))
    with restoring_process_state():
        Runner.from_cfg(config).train()
    inferencer = OmDetInferencer(tmp_path / 'epoch_1.pth')
    assert set(inferencer.labels) == {'tomato', 'lawn', 'sky'}
    assert inferencer(home / 'boxes/val/images')['predictions'][0]['scores']


def test_a_checkpoint_hook_keeps_the_latest_and_the_best(home, tmp_path):
    saver = "default_hooks = dict(checkpoint=dict(interval=1, max_keep_ckpts=2, save_best='auto'))"
    job = dict(config=thin_config(tmp_path, saver))
    train(tmp_path / 'first', home / 'boxes', **job, steps=4)
    work = shutil.copytree(tmp_path / 'first', tmp_path / 'run')
    train(work, home / 'boxes', **job, steps=7, options=['--resume'])
    assert {path.name for path in work.glob('epoch_*')} == {'epoch_3.pth', 'epoch_4.pth'}
    assert read(work / 'epoch_4.pth')['meta']['iter'] == 7
    for folder in (tmp_path / 'first', work):
        (best,) = folder.glob('best_boxes_AP_epoch_*.pth')
    assert omdet('detect', best, home / 'boxes/val/images', '--out', tmp_path / 'found') == 0


def test_a_loop_of_iterations_validates_at_its_interval(home, tmp_path):
    saver = "dict(by_epoch=False, save_best='boxes/AP', rule='less')"
    config = config_for(home, tmp_path, f'default_hooks = dict(checkpoint={saver})')
    config.train_cfg = dict(type='IterBasedTrainLoop', max_iters=5, val_interval=3)
    train_in_python(config, size=96)
    (log,) = tmp_path.glob('*/*.log')
    assert log.read_text().count('boxes/AP50:') == 2
    assert read(tmp_path / 'iter_5.pth')['meta']['iter'] == 5


def test_save_best_names_the_figures_that_there_are(home, tmp_path, capsys):
    config = thin_config(tmp_path, "default_hooks = dict(checkpoint=dict(save_best='bbox_mAP'))")
    assert omdet(*train_arguments(tmp_path, home / 'pets', config=config, steps=1)) == 1
    assert "Choose from ['pets/AP'" in capsys.readouterr().err
