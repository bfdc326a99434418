import errno
import itertools
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import torch
from support import layouts
from support.runs import omdet, train, train_arguments

from mmdet_omdet.engine import loop
from mmdet_omdet.engine.schedule import Schedule
from mmdet_omdet.models.detector import OmDet

EVERY_STEP = ['--cfg-options', 'train_cfg.save_minutes=0']


@pytest.fixture
def data(tmp_path):
    return layouts.voc(tmp_path / 'pets', count=6)


@pytest.fixture
def steps(monkeypatch):
    """The images and the learning rate of each step that is taken."""
    taken, train_step = [], OmDet.train_step

    def spy(self, data, optim_wrapper):
        images = [sample.img_path for sample in data['data_samples']]
        taken.append((images, optim_wrapper.param_groups[-1]['lr']))
        return train_step(self, data, optim_wrapper)

    monkeypatch.setattr(OmDet, 'train_step', spy)
    return taken


def test_the_papers_schedule_drops_at_70_and_90_per_cent():
    factors = [Schedule(warmup=0.1).factor(done) for done in (0.05, 0.69, 0.7, 0.89, 0.9)]
    assert factors == pytest.approx([0.5, 1, 0.1, 0.1, 0.01])


def test_minutes_hold_the_whole_schedule(data, tmp_path, steps, monkeypatch):
    start = time.monotonic()
    monkeypatch.setattr(loop, 'time', SimpleNamespace(monotonic=lambda: start + 10 * len(steps)))
    arguments = ['--data', data, '--size', 64, '--minutes', 3, '--work-dir', tmp_path]
    assert omdet('train', 'omdet_nano', *arguments, '--batch-size', 2) == 0
    rates = [rate for _, rate in steps]
    assert 15 <= len(steps) <= 17  # 18 would leave no time to validate
    assert rates[0] < 0.1 * max(rates) > rates[-1] / 2


def test_a_run_that_fails_while_saving_resumes_as_if_nothing_happened(
    data, tmp_path, steps, monkeypatch
):
    train(tmp_path / 'whole', data, steps=7)
    expected, save, saves = steps.copy(), torch.save, itertools.count(1)
    steps.clear()

    def fail_the_fifth(content, file):
        if next(saves) == 5:
            file.write(b'half a checkpoint')
            raise OSError(errno.EIO, 'Input/output error')
        save(content, file)

    monkeypatch.setattr(torch, 'save', fail_the_fifth)
    assert omdet(*train_arguments(tmp_path / 'cut', data, steps=7), *EVERY_STEP) == 1
    train(tmp_path / 'cut', data, steps=7, options=['--resume'])
    assert steps == expected[:5] + expected[4:]
    state = torch.load(tmp_path / 'cut' / 'last.pth', weights_only=True)['progress']['optimizer']
    assert {int(moments['step']) for moments in state['state'].values()} == {7}


def test_a_run_killed_in_the_middle_of_a_save_resumes(data, tmp_path, steps):
    work = tmp_path / 'run'
    arguments = map(str, [*train_arguments(work, data, steps=999), *EVERY_STEP])
    with subprocess.Popen([sys.executable, '-m', 'mmdet_omdet', *arguments]) as process:
        while not ((work / 'last.pth').exists() and any(work.glob('.partial-*'))):
            assert process.poll() is None
            time.sleep(0.002)
        process.send_signal(signal.SIGKILL)
    saved = torch.load(work / 'last.pth', weights_only=True)['meta']['iter']
    train(work, data, steps=saved + 2, options=['--resume'])
    assert len(steps) == 2
    assert not any(work.glob('.partial-*'))


def test_a_diverging_run_stops_and_names_its_images(data, tmp_path, capsys):
    rate = ['--cfg-options', 'optim_wrapper.optimizer.lr=1e30']
    assert omdet(*train_arguments(tmp_path, data, steps=9), *rate) == 1
    assert f'not finite on these images: {data}' in capsys.readouterr().err
    assert not (tmp_path / 'model.pth').exists()


def test_a_resumed_run_takes_a_new_learning_rate(data, tmp_path, steps):
    train(tmp_path, data, steps=1)
    lower = ['--resume', '--cfg-options', 'optim_wrapper.optimizer.lr=1e-6']
    train(tmp_path, data, steps=4, options=lower)
    assert max(rate for _, rate in steps[1:]) == pytest.approx(1e-6)


def test_workers_draw_new_tasks_in_each_epoch(tmp_path, monkeypatch):
    tasks = []

    def record(self, data, optim_wrapper):
        tasks.append(data['data_samples'][0].text)
        return dict(loss=torch.zeros(()))

    monkeypatch.setattr(OmDet, 'train_step', record)
    workers = ['--cfg-options', 'train_dataloader.num_workers=1']
    train(tmp_path, layouts.voc(tmp_path / 'one', count=1), steps=20, options=workers)
    assert set(tasks) == {('cat',), ('dog',), ('cat', 'dog'), ('dog', 'cat')}


def test_an_image_that_breaks_in_a_worker_ends_with_one_line(data, tmp_path, monkeypatch, capsys):
    def spoil(runner):
        for image in (data / 'JPEGImages').iterdir():
            image.write_text('gone')

    monkeypatch.setattr('mmdet_omdet.engine.hook.adopt_training_labels', spoil)
    workers = ['--cfg-options', 'train_dataloader.num_workers=1']
    assert omdet(*train_arguments(tmp_path, data), *workers) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith('error: Cannot read the image')


def test_a_run_of_minutes_ends_at_its_most_epochs(data, tmp_path, steps):
    limit = ['--batch-size', 100, '--cfg-options', 'train_cfg.most_epochs=3']
    arguments = ['--data', data, '--size', 96, '--minutes', 30, '--work-dir', tmp_path, *limit]
    assert omdet('train', 'omdet_nano', *arguments) == 0
    assert len(steps) == 3
