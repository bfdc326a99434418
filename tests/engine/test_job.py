import shutil

import pytest
import torch
from support import layouts
from support.runs import omdet, thin_config, train, train_arguments


@pytest.fixture(scope='module')
def home(tmp_path_factory):
    root = tmp_path_factory.mktemp('job')
    data = layouts.yolo(root / 'pets', count=8)
    train(root / 'run', data, config=thin_config(root), steps=1)
    return root


@pytest.fixture
def copy(home, tmp_path):
    return shutil.copytree(home, tmp_path / 'moved')


def resume(root, *options):
    job = train_arguments(root / 'run', root / 'pets', config=root / 'thin.py', steps=3)
    return omdet(*job, '--resume', *options)


def as_format_1(path, classes=layouts.CLASSES):
    content = torch.load(path, weights_only=True)
    del content['meta']['omdet']['images']
    content['progress']['job'] = ['full', [[8, list(classes)]]]
    torch.save(content, path)


@pytest.mark.parametrize('is_old', [False, True])
def test_other_pixels_of_the_same_count_are_refused(is_old, copy, capsys):
    if is_old:
        as_format_1(copy / 'run' / 'last.pth')
    layouts.write_image(copy / 'pets/train/images/train_003.jpg', layouts.picture('other'))
    assert resume(copy) == 1
    assert 'training images differ' in capsys.readouterr().err


@pytest.mark.parametrize(('extra', 'status'), [('DontCare', 0), ('fox', 1)])
def test_a_run_of_format_1_may_differ_in_no_class_but_dont_care(extra, status, copy, capsys):
    as_format_1(copy / 'run' / 'last.pth', (*layouts.CLASSES, extra))
    assert resume(copy) == status
    assert ('classes differ' in capsys.readouterr().err) == bool(status)


def test_a_moved_box_is_refused(copy, capsys):
    labels = copy / 'pets/train/labels/train_003.txt'
    labels.write_text(labels.read_text().replace('0.25', '0.35'))
    assert resume(copy) == 1
    assert 'boxes or classes differ' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (['--size', 64], 'another --size'),
        (['--tune', 'head'], 'another --tune'),
        (['--from', 'run/model.pth'], 'another --from'),
        (['--shots', 1], 'training images differ'),
        (['--cfg-options', 'model.roi_head.num_blocks=2'], 'another model'),
    ],
)
def test_an_option_that_changes_the_job_is_refused(options, message, copy, monkeypatch, capsys):
    monkeypatch.chdir(copy)
    assert resume(copy, *options) == 1
    assert message in capsys.readouterr().err


def test_moved_data_resumes_with_another_batch_size_and_model_setting(copy):
    for kind, suffix in (('images', 'jpg'), ('labels', 'txt')):
        folder = copy / 'pets' / 'train' / kind
        (folder / f'train_000.{suffix}').rename(folder / f'z.{suffix}')
    job = '--data', copy / 'pets', '--work-dir', copy / 'run', '--resume', '--batch-size', 1
    changes = 'train_cfg.max_epochs=2', 'model.test_cfg.rcnn.nms_threshold=0.3'
    assert omdet('train', copy / 'thin.py', *job, '--cfg-options', *changes) == 0
    meta = torch.load(copy / 'run' / 'model.pth', weights_only=True)['meta']
    assert (meta['epoch'], meta['iter']) == (2, 16)
    assert meta['omdet']['model']['test_cfg']['rcnn']['nms_threshold'] == 0.3
