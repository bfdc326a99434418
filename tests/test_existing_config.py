"""The example of docs/existing-config.md, under mmdet's own train script."""

import json
import os
import subprocess
import sys

import mmdet
import pytest
from support import layouts
from support.classic import classic_python
from support.docs import ROOT, code_blocks

CONFIG, INFERENCE = code_blocks('docs/existing-config.md', 'python')
# Small enough to learn two coloured boxes within seconds.
SMALLER = """
model.update(
    backbone=dict(depth=18, init_cfg=None, base_channels=8, stem_channels=8, frozen_stages=-1),
    neck=dict(in_channels=[8, 16, 32, 64], out_channels=32),
    rpn_head=dict(num_proposals=10, proposal_feature_channel=32),
)
block = dict(feedforward_channels=64, dynamic_channels=8, num_reg_fcs=1)
model['roi_head'].update(dim=32, num_blocks=2, block=block)
_base_.train_dataloader.dataset.pipeline[2].scale = (96, 64)
_base_.val_dataloader.dataset.pipeline[1].scale = (96, 64)
_base_.test_dataloader.dataset.pipeline[1].scale = (96, 64)
_base_.train_dataloader.dataset.pipeline[3].prob = 0.0
train_dataloader.update(batch_size=1, num_workers=0, persistent_workers=False)
val_dataloader.update(num_workers=0, persistent_workers=False)
optim_wrapper = dict(optimizer=dict(lr=5e-4))
param_scheduler = [dict(type='LinearLR', start_factor=1, end_factor=0.01, by_epoch=False)]
randomness = dict(seed=0)
train_cfg = dict(max_epochs=1)
"""
# mmengine's other loop starts its workers before any hook runs.
BY_ITERATIONS = """
train_cfg = dict(_delete_=True, type='IterBasedTrainLoop', max_iters=300)
train_dataloader.update(num_workers=1, persistent_workers=True)
default_hooks = dict(checkpoint=dict(by_epoch=False, interval=300, filename_tmpl='epoch_1.pth'))
log_processor = dict(by_epoch=False)
"""
SCRIPT = f"""
import json, runpy, sys
import mmdet
sys.argv = ['train.py', 'my_omdet.py']
runpy.run_path(mmdet.__path__[0] + '/.mim/tools/train.py', run_name='__main__')
{INFERENCE}
found, classes = result['predictions'][0].pred_instances, inferencer.model.dataset_meta['classes']
assert [classes[label] for label in found.labels] == names
best = {{name: found.bboxes[names.index(name)].tolist() for name in ('cat', 'dog')}}
json.dump(best, open('best.json', 'w'))
"""


@pytest.mark.parametrize('install', ['lite', 'classic'])
def test_the_stock_config_learns_the_right_names(install, tmp_path):
    python = sys.executable if install == 'lite' else classic_python()
    pets = layouts.coco(tmp_path / 'data' / 'pets', splits=['val2017'])
    layouts.coco(pets, splits=['train2017'], count=300)
    # `classes` says dog, cat; the training file cat, dog; the validation file dog, cat.
    file = pets / 'annotations' / 'instances_val2017.json'
    content = json.loads(file.read_text())
    layouts.write_file(file, content | dict(categories=content['categories'][::-1], info={}))
    base = 'mmdet::' if install == 'lite' else f'{mmdet.__path__[0]}/.mim/configs/'
    changes = SMALLER if install == 'classic' else SMALLER + BY_ITERATIONS
    layouts.write_file(tmp_path / 'my_omdet.py', CONFIG.replace('mmdet::', base) + changes)

    environment = os.environ | dict(PYTHONPATH=str(ROOT))
    done = subprocess.run(
        [python, '-c', SCRIPT],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    best = json.loads((tmp_path / 'best.json').read_text())
    assert best['cat'] == pytest.approx(layouts.BOXES[0], abs=8)
    assert best['dog'] == pytest.approx(layouts.BOXES[1], abs=8)
    assert float(done.stdout.split('coco/bbox_mAP_50: ')[1].split()[0]) > 0.9
    assert len(list((tmp_path / 'pictures' / 'vis').iterdir())) == layouts.COUNT
