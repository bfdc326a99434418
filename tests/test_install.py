"""The package as users get it: from a wheel, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import layouts
from support.classic import classic_python
from support.docs import ROOT

REGISTERED = """
from mmdet.registry import MODELS, TASK_UTILS, TRANSFORMS
assert {'OmDet', 'OmDetHead', 'MDNBlock', 'TextEncoder'} <= set(MODELS.module_dict)
assert 'TaskSampler' in TRANSFORMS.module_dict and 'TaskFocalCost' in TASK_UTILS.module_dict
"""


def run(*command, cwd=ROOT, **environment):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize(
    'imports',
    [
        'import mmdet_omdet, sys; assert "torch" not in sys.modules; import mmdet.models',
        'import mmdet.registry, mmdet_omdet',
        'import mmdet_omdet.models.text_encoder',
    ],
)
def test_everything_is_registered_in_any_order_of_imports(imports):
    run(sys.executable, '-c', imports + REGISTERED)


def test_help_does_not_wait_for_torch():
    script = """
import contextlib, sys
from mmdet_omdet.cli.main import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, '--help'])
assert not {'torch', 'numpy', 'mmengine'} & set(sys.modules)
"""
    assert '--minutes' in run(sys.executable, '-c', script)


@pytest.fixture(scope='module')
def installed(tmp_path_factory):
    """Runs a command in an empty folder, with a wheel of this checkout first on the path."""
    folder = tmp_path_factory.mktemp('install')
    junk = shutil.ignore_patterns(
        '.venv', '.git', '.*_cache', 'build', 'data', 'work_dirs', '*.egg-info'
    )
    source = shutil.copytree(ROOT, folder / 'source', symlinks=True, ignore=junk)
    pip = [sys.executable, '-m', 'pip']
    run(*pip, 'wheel', '--no-deps', '--no-build-isolation', '-w', folder, source)
    run(*pip, 'install', '--no-deps', '--target', folder / 'site', *folder.glob('*.whl'))
    shutil.rmtree(source)
    (folder / 'work').mkdir()

    def command(program, *arguments):
        found = shutil.which(program, path=f'{folder}/site/bin:{Path(sys.executable).parent}')
        return run(found, *arguments, cwd=folder / 'work', PYTHONPATH=str(folder / 'site'))

    command.work = folder / 'work'
    command.data = layouts.voc(folder / 'pets')
    return command


def test_mim_trains_on_two_ranks_resumes_and_tests(installed):
    job = ['mmdet_omdet', 'configs/omdet_nano.py', '--data', installed.data, '--size', 96]
    two_ranks = ['--launcher', 'pytorch', '--gpus', 2]
    assert '/site/mmdet_omdet/.mim/' in installed('mim', 'train', *job, '--steps', 2, *two_ranks)
    installed('mim', 'train', *job, '--steps', 3, '--resume')
    (work_dir,) = (installed.work / 'work_dirs').glob('omdet_nano*')
    installed(
        'mim',
        'test',
        *job,
        '--checkpoint',
        work_dir / 'model.pth',
        '--out',
        'test.json',
        *two_ranks,
    )
    figures = json.loads((installed.work / 'test.json').read_text())['pets']
    assert (figures['split'], figures['images']) == ('test', layouts.COUNT)


def test_the_wheel_ranks_its_shipped_zoo(installed):
    choice = ['--zoo', 'hub', '--models', 'resnet18', '--out', 'ranked']
    installed('mim', 'run', 'mmdet_omdet', 'rank_zoo', '--target', installed.data, *choice)
    (installed.work / 'ranked' / 'ranking.json').unlink()
    installed('omdet', 'rank', '--target', installed.data, *choice)
    ranking = json.loads((installed.work / 'ranked' / 'ranking.json').read_text())
    assert [model['name'] for model in ranking['models']] == ['resnet18']


def test_the_classic_install_keeps_its_torch_and_mmcv_and_runs_our_checkpoints(trained, tmp_path):
    script = f"""
import mmdet_omdet, mmcv._ext, torch
from mmdet_omdet.apis.train import train
assert torch.__version__.startswith('2.1.') and mmcv._ext.__file__.endswith('.so')
options = dict(data=[{str(trained / 'pets')!r}], start={str(trained / 'run/model.pth')!r})
# One step at the full rate may undo so brief a training, under any torch.
slowly = {{'optim_wrapper.optimizer.lr': 1e-5}}
run = train('omdet_nano', steps=2, size=96, cfg_options=slowly, **options)
guesser = mmdet_omdet.OmDetInferencer(run.work_dir, any_word=True)
found = guesser(options['data'], ['zebra'])['predictions']
print(found[0]['label_names'][0], run.metrics['pets']['AP50'])
"""
    name, precision = run(
        classic_python(), '-c', script, cwd=tmp_path, PYTHONPATH=str(ROOT)
    ).split()
    assert name == 'zebra'
    assert float(precision) > 0.9
