import os
import subprocess

from support.classic import classic_python
from support.docs import ROOT
from support.layouts import yolo
from support.tiny_zoo import tiny_model, write_zoo

from mmdet_omdet.apis.rank import rank


def test_a_two_stage_detector_trains_on_two_threads_of_torch_2_1(tmp_path):
    """With oneDNN, the backward pass of the RPN's classifier never ends there."""
    python = classic_python()
    zoo = write_zoo(tmp_path / 'zoo.yaml', [tiny_model(tmp_path, 'faster')])
    config = rank(yolo(tmp_path / 'data'), zoo=zoo, out=tmp_path / 'out').finetune.config
    options = ['model.rpn_head.feat_channels=256', 'load_from=None']
    options += [f'{split}_dataloader.num_workers=0' for split in ('train', 'val')]
    job = ['train', config, '--steps', '1', '--work-dir', 'run', '--cfg-options', *options]
    settings = os.environ | dict(PYTHONPATH=str(ROOT), OMP_NUM_THREADS='2', MKL_NUM_THREADS='2')
    command = [python, '-m', 'mmdet_omdet', *job]
    subprocess.run(command, cwd=tmp_path, env=settings, check=True, timeout=120)
    assert (tmp_path / 'run' / 'metrics.json').exists()
