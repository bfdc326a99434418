import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from mmdet.registry import DATASETS
from mmengine import Config, DefaultScope
from mmengine.optim import build_optim_wrapper
from support import layouts, runs, tiny_hf
from support.detectors import build_detector, with_checkpoint, zoo_entry
from support.tiny_zoo import tiny_model, tiny_weights, write_target, write_zoo

from mmdet_omdet.apis import train as api
from mmdet_omdet.apis.rank import rank
from mmdet_omdet.cli.main import main
from mmdet_omdet.errors import UserError
from mmdet_omdet.finetuning.config import write_config
from mmdet_omdet.finetuning.target import TrainingData
from mmdet_omdet.zoo.checkpoint import Checkpoint
from mmdet_omdet.zoo.entries import ZooEntry, read_zoo

DATA = TrainingData('/data', None, ('cat', 'dog', 'eel'), (96, 64), 10)
AWKWARD = ('{{ fileDirname }}', '{{$HOME:x}}', 'it\'s "x" \\', 'кот')


def train(command, *options):
    """The weights after two steps of the command that the ranking printed."""
    arguments = shlex.split(command)[1:]
    quick = ['--steps', '2', '--cfg-options', *options]
    quick += [f'{split}_dataloader.num_workers=0' for split in ('train', 'val')]
    assert main([*arguments, *quick]) == 0
    work_dir = Path(arguments[-1])
    (figures,) = json.loads((work_dir / 'metrics.json').read_bytes()).values()
    assert 0 <= figures['AP'] <= 1
    return torch.load(work_dir / 'model.pth', weights_only=True)['state_dict']


def assert_tuned_from(tuned, start):
    assert not torch.equal(tuned, start)
    assert torch.allclose(tuned, start, atol=0.02)


@pytest.mark.parametrize('model', ['retina', 'mask'])
def test_an_mmdet_winner_trains_from_its_weights_on_the_targets_classes(tmp_path, model):
    data = write_target(tmp_path / 'my data', 4, AWKWARD)
    zoo = write_zoo(tmp_path / 'zoo.yaml', [tiny_model(tmp_path, model, '../$(x) "y"')])
    finetune = rank(data, zoo=zoo, out=tmp_path / 'my results').finetune
    assert Path(finetune.config).parent == tmp_path / 'my results'
    assert set(Config.fromfile(finetune.config).train_dataloader.dataset.classes) == set(AWKWARD)
    tuned = train(finetune.command)
    key = 'neck.lateral_convs.0.conv.weight'
    assert_tuned_from(tuned[key], tiny_weights(model)[key])
    if model == 'retina':
        assert len(tuned['bbox_head.retina_cls.bias']) == 9 * 4
    else:
        assert len(tuned['roi_head.bbox_head.fc_cls.bias']) == 4 + 1
        assert not any('mask' in key for key in tuned)


def test_a_fine_tuned_winner_names_its_classes_and_is_ranked_again_as_itself(tmp_path):
    data = layouts.yolo(tmp_path / 'data', classes=('zebra', 'ant'))
    zoo = write_zoo(tmp_path / 'zoo.yaml', [tiny_model(tmp_path, 'retina')])
    finetune = rank(data, zoo=zoo, out=tmp_path / 'out').finetune
    train(finetune.command)
    tuned = Path(finetune.config).with_suffix('') / 'model.pth'
    # Output 0 is made to fire alone. Training, validation and detection must agree on its name.
    content = torch.load(tuned, weights_only=True)
    content['state_dict']['bbox_head.retina_cls.bias'][:] = torch.tensor([50, -50] * 9)
    torch.save(content, tuned)
    assert runs.omdet('test', tuned, '--data', data) == 0
    assert runs.omdet('detect', tuned, data / 'val', '--out', tmp_path / 'found') == 0
    found = json.loads((tmp_path / 'found' / 'detections.json').read_bytes())
    config = Config.fromfile(finetune.config)
    with DefaultScope.overwrite_default_scope('mmdet'):
        trained_on = DATASETS.build(config.train_dataloader.dataset).metainfo['classes']
    assert config.val_evaluator.classes == trained_on
    assert {detection['label'] for detection in found} == {trained_on[0]}

    write_zoo(zoo, [dict(name='again', checkpoint=str(tuned.parent))])
    again = rank(write_target(tmp_path / 'other', 4), zoo=zoo, out=tmp_path / 'out').finetune
    assert len(train(again.command)['bbox_head.retina_cls.bias']) == 9 * 3


def test_a_hub_winner_trains_under_the_standard_head_and_later_as_itself(tmp_path):
    import timm

    data = write_target(tmp_path / 'data', 4)
    finetune = rank(data, zoo='hub', models=['resnet18'], out=tmp_path / 'out').finetune
    tuned = train(finetune.command)
    start = timm.create_model('resnet18.a1_in1k', pretrained=True).layer4[1].conv2.weight
    assert_tuned_from(tuned['backbone.pretrained.backbone.model.layer4.1.conv2.weight'], start)

    zoo = write_zoo(tmp_path / 'zoo.yaml', [dict(name='own', checkpoint=finetune.config[:-3])])
    other = write_target(tmp_path / 'other', 4, AWKWARD)
    again = train(rank(other, zoo=zoo, out=tmp_path / 'out').finetune.command)
    key = 'roi_head.blocks.0.interaction.dynamic_layer.weight'
    assert_tuned_from(again[key], tuned[key])


@pytest.mark.parametrize(
    'name', ['cascade_rcnn_r50', 'sparse_rcnn_r50', 'faster_rcnn_r50_openimages']
)
def test_every_head_of_a_detector_gets_the_number_of_classes(tmp_path, name):
    path = tmp_path / 'weights.pth'
    torch.save({'state_dict': tiny_weights('faster')}, path)
    entry = replace(zoo_entry(name), checkpoint=str(path))
    config = Config.fromfile(write_config(entry, DATA, tmp_path).config)
    heads = build_detector(config).roi_head.bbox_head
    assert {head.num_classes for head in heads.modules() if hasattr(head, 'fc_cls')} == {3}
    assert config.load_from == str(path) and 'init_cfg' not in config.model.backbone


def test_a_converted_checkpoint_fills_the_backbone_of_the_standard_detector(tmp_path):
    entry = with_checkpoint(zoo_entry('up_detr_r50'), tmp_path)
    config = Config.fromfile(write_config(entry, DATA, tmp_path).config)
    pyramid = build_detector(config).backbone
    pyramid.init_weights()
    published = torch.load(entry.checkpoint, weights_only=False)['model']
    assert torch.equal(pyramid.pretrained.neck.convs[0].conv.bias, published['input_proj.bias'])
    assert [layer.in_channels for layer in pyramid.fpn.lateral_convs] == [512, 1024, 256]


def test_an_omdet_winner_goes_on_learning_tasks(tmp_path, trained):
    entry = ZooEntry('mine', checkpoint=str(trained / 'run/model.pth'))
    config = Config.fromfile(write_config(entry, DATA, tmp_path).config)
    assert (config.model.type, config.load_from) == ('OmDet', str(trained / 'run/model.pth'))
    assert config.train_dataloader.dataset.pipeline[1].type == 'TaskSampler'


def test_dinov2_moves_less_than_another_network_under_the_same_new_head(tmp_path):
    def step_sizes(name, model):
        entry = tiny_hf.hf_folder(tmp_path / name, model)
        config = Config.fromfile(write_config(entry, DATA, tmp_path / name).config)
        detector = build_detector(config)
        wrapper = build_optim_wrapper(detector, config.optim_wrapper)
        rates = {one: group['lr'] for group in wrapper.param_groups for one in group['params']}
        parts = detector.backbone.pretrained, detector.backbone.fpn, detector.roi_head
        return [max(rates[weight] for weight in part.parameters()) for part in parts]

    dinov2, swin = step_sizes('dinov2', tiny_hf.dinov2()), step_sizes('swin', tiny_hf.swin())
    assert 5 * dinov2[0] < swin[0] < swin[1] / 5
    assert dinov2[1] == dinov2[2] == swin[1] == swin[2]


@pytest.mark.parametrize('model', [tiny_hf.swin, tiny_hf.detr])
def test_a_tuned_hub_model_detects_without_the_hub_or_its_folder(model, tmp_path):
    data = write_target(tmp_path / 'data', 2, DATA.classes)
    entry = tiny_hf.hf_folder(tmp_path / 'own', model())
    target = replace(DATA, path=str(data))
    finetune = write_config(entry, target, tmp_path)
    assert any('.saved.' in key for key in train(finetune.command))
    shutil.rmtree(entry.hf)
    tuned = Path(finetune.config).with_suffix('')
    assert runs.omdet('detect', tuned, data / 'val', '--out', tmp_path, '--score-thr', 0) == 0
    assert json.loads((tmp_path / 'detections.json').read_bytes())
    again = write_config(ZooEntry('again', checkpoint=str(tuned)), target, tmp_path)
    assert train(again.command).keys() == torch.load(tuned / 'model.pth')['state_dict'].keys()


@pytest.mark.parametrize('as_released', [False, True])
def test_a_winners_config_takes_other_data_and_another_size(tmp_path, as_released):
    (entry,) = read_zoo(write_zoo(tmp_path / 'zoo.yaml', [tiny_model(tmp_path, 'retina')]))
    config = Config.fromfile(write_config(entry, DATA, tmp_path).config)
    for role in ('train', 'val', 'test'):
        loader = config[f'{role}_dataloader']
        loader.num_workers = 0
        if as_released:
            loader.dataset.update(loader.dataset.pop('sources')[0], type='OmDetDataset')
            loader.sampler.type = 'DefaultSampler'
    data = write_target(tmp_path / 'data', 4, ('zebra', 'ant'))
    run = api.train(config, data=[data], size=128, steps=1, work_dir=tmp_path / 'run')
    stored = Checkpoint.read(run.work_dir / 'model.pth')
    assert stored.classes == ('ant', 'zebra')
    assert len(stored.state_dict['bbox_head.retina_cls.bias']) == 9 * 2
    assert max(stored.pipeline[1]['scale']) == 128
    with pytest.raises(UserError, match='same class names'):
        api.train(config, data=[data, write_target(tmp_path / 'more', 2)], work_dir=tmp_path / 'x')


def test_a_config_that_the_user_edited_is_not_overwritten(tmp_path):
    (entry,) = read_zoo(write_zoo(tmp_path / 'zoo.yaml', [tiny_model(tmp_path, 'retina')]))
    first = Path(write_config(entry, DATA, tmp_path).config)
    assert Path(write_config(entry, DATA, tmp_path).config) == first
    generated = first.read_text()
    first.write_text('mine')
    assert Path(write_config(entry, DATA, tmp_path).config).read_text() == generated
    assert first.read_text() == 'mine'
