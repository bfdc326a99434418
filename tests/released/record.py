"""Have release 0.3.0 write its files, and record them with the results that it gets from them.

    mkdir /tmp/0.3.0 && git archive a77cd58 | tar -x -C /tmp/0.3.0
    python tests/released/record.py /tmp/0.3.0

Run it only to pin something more. A test that fails is a fault of today's code.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

RELEASE = Path(sys.argv[1]).resolve()
sys.path[:1] = [str(RELEASE), str(Path(__file__).resolve().parents[1])]
os.environ['OMDET_PRECISION'] = 'float32'

# ruff: noqa: E402
import safetensors.torch
import timm
from mmdet_omdet.ranking.extraction.mmdet_models import read_config
from mmdet_omdet.ranking.zoo import read_zoo
from released import jobs
from released.stand_ins import RECORDED, describe_file, write_files

import mmdet_omdet
from mmdet_omdet.models.dense_proposals import DenseProposals

KEPT_ROWS = 5
# A later release may give more queries to an image with proposals that score higher.
UNCROWDED = 0.1
ZOO = """\
format: 1
models:
  - name: resnet
    timm: ./resnet
    scheme: supervised
    source_dataset: ImageNet
  - name: retina
    config: mmdet::retinanet/retinanet_r18_fpn_1x_coco.py
    checkpoint: retina.safetensors
    source_ap: 31.7
    cfg_options:
      - model.backbone.base_channels=8
      - model.backbone.stem_channels=8
      - model.backbone.num_stages=1
      - model.backbone.strides=(2,)
      - model.backbone.dilations=(1,)
      - model.backbone.out_indices=(0,)
      - model.backbone.frozen_stages=0
      - model.neck.in_channels=[8]
      - model.neck.out_channels=16
      - model.neck.start_level=0
      - model.bbox_head.in_channels=16
      - model.bbox_head.feat_channels=8
      - model.bbox_head.stacked_convs=1
      - model.bbox_head.num_classes=3
      - model.test_cfg.score_thr=0.001
  - name: omdet
    checkpoint: ../omdet
    stride: 16
"""
RESNET = dict(
    architecture='resnet18',
    model_args=dict(layers=[1] * 4, channels=[8, 8, 16, 16]),
    pretrained_cfg=dict(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]),
)


class Recorder:
    def __init__(self, root):
        self.root, self.files = root, {}

    def keep(self, *names):
        """Record these files, and put their stand-ins in their place for the jobs to come."""
        for name in names:
            content = describe_file(self.root / name, self.root)
            if isinstance(content, dict) and 'state_dict' in content:
                _adjust(content['state_dict'])
                twins = (n for n, c in self.files.items() if _weights(c) == content['state_dict'])
                content['state_dict'] = next(twins, content['state_dict'])
            self.files[name] = content
        write_files(self.files, self.root)


def _weights(content):
    return isinstance(content, dict) and content.get('state_dict')


def _adjust(weights):
    """Lower the proposals' scores, and spread vectors that a few steps left nearly constant."""
    for key, tensor in weights.items():
        if isinstance(tensor, str) and (parts := tensor.split())[1].isdecimal():
            kind, length, low, high = parts
            low, high = float(low) - 0.1, float(high) + 0.1
            if key.endswith('dense.label_scores.bias'):
                low = high = -11
            if 'fc_reg' not in key:
                weights[key] = f'{kind} {length} {low:.2g} {high:.2g}'


def write_zoo(folder):
    from mmdet.registry import MODELS
    from mmengine import DefaultScope

    (folder / 'resnet').mkdir(parents=True)
    (folder / 'zoo.yaml').write_text(ZOO)
    (folder / 'resnet/config.json').write_text(json.dumps(RESNET))
    resnet = timm.create_model('resnet18', num_classes=0, **RESNET['model_args'])
    _save_made_up(resnet, folder / 'resnet/model.safetensors')
    with DefaultScope.overwrite_default_scope('mmdet'):
        retina = MODELS.build(read_config(read_zoo(folder / 'zoo.yaml')[1]).model)
    _save_made_up(retina, folder / 'retina.safetensors')


def _save_made_up(model, path):
    """Weights under which activations keep their size, and no two channels are alike."""
    weights = model.state_dict()
    for key, tensor in weights.items():
        if tensor.dim() > 1:
            tensor.normal_(std=tensor[0].numel() ** -0.5)
        elif tensor.dim():
            centre = -4.6 if 'cls.bias' in key else float(key.endswith(('weight', 'var')))
            tensor.uniform_(centre - 0.2, centre + 0.2)
    safetensors.torch.save_file(weights, path)


def record_files(recorder):
    jobs.train_omdet(3)
    recorder.keep('omdet/model.pth', 'omdet/last.pth', 'omdet/metrics.json')
    jobs.train_omdet(3, 'prompted', 'things', {}, start='omdet/model.pth', tune='prompt')
    recorder.keep('prompted/prompt.pth')

    write_zoo(recorder.root / 'zoo')
    recorder.keep('zoo/zoo.yaml', 'zoo/retina.safetensors')
    recorder.keep('zoo/resnet/config.json', 'zoo/resnet/model.safetensors')
    jobs.rank('ranked', '--models', 'retina')
    jobs.rank('ranked')
    recorder.keep('ranked/ranking.json', 'ranked/finetune_retina.py')
    jobs.train_generated('ranked/finetune_retina.py', 'stock')
    recorder.keep('stock/model.pth')

    jobs.finetune('--models', 'resnet')
    run = ['start.json', 'config.py', 'seed_0/metrics.json', 'seed_0/model.pth']
    recorder.keep(*(f'tuned/{name}' for name in ('recipe.json', 'truth.csv', 'runs.csv')))
    recorder.keep(*(f'tuned/resnet/{name}' for name in run))


def record_results():
    select = DenseProposals._select

    def uncrowded(self, boxes, logits):
        assert self.training or logits.sigmoid().max() < UNCROWDED, logits.sigmoid().max()
        return select(self, boxes, logits)

    DenseProposals._select = uncrowded
    return {
        name: [[label, *(float(f'{x:.6g}') for x in rest)] for label, *rest in job()[:KEPT_ROWS]]
        for name, job in (jobs.DETECTIONS | jobs.TRAININGS).items()
    }


def save(name, content):
    lines = (f'{json.dumps(k)}:{json.dumps(v, separators=",:")}' for k, v in content.items())
    RECORDED.mkdir(exist_ok=True)
    (RECORDED / f'{name}.json').write_text('{\n' + ',\n'.join(lines) + '\n}\n')


if __name__ == '__main__':
    assert Path(mmdet_omdet.__file__).is_relative_to(RELEASE)
    with tempfile.TemporaryDirectory() as scratch:
        recorder = Recorder(Path(scratch).resolve())
        os.chdir(scratch)
        os.environ['OMDET_CACHE'] = str(recorder.root / 'cache')
        jobs.write_data(recorder.root)
        record_files(recorder)
        save('files', recorder.files)
        save('results', record_results())
