"""Detectors of the hub and of mmdet in each command."""

import json
from pathlib import Path

import pytest
import torch
from mmdet.apis import inference_detector
from mmengine import Config, DefaultScope
from support.hub_detectors import save_detector
from support.runs import omdet
from support.tiny_zoo import MODELS, write_target, write_zoo

from mmdet_omdet import OmDetInferencer
from mmdet_omdet.apis.train import train
from mmdet_omdet.datasets.transforms import RandomZoom
from mmdet_omdet.engine.config_text import assignments
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.checkpoint import Checkpoint
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.mmdet_detectors import build_for
from mmdet_omdet.zoo.mmdet_models import read_config

IN_PROCESS = {f'{role}_dataloader.num_workers': 0 for role in ('train', 'val')}
PHOTO = 'data/val/val0.png'


@pytest.fixture(scope='module')
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp('pretrained')
    write_target(root / 'data', 2, ('red', 'green', 'cat'))
    for family in ('detr', 'owlvit'):
        save_detector(family, root / family)
    name, options = MODELS['mask']
    config = read_config(ZooEntry('mask', name, cfg_options=options))
    config.model.test_cfg.rcnn.score_thr, config.model.test_cfg.rpn.max_per_img = 0, 20
    config.model.roi_head.mask_head.update(in_channels=8, conv_out_channels=8, num_convs=0)
    config.model.roi_head.mask_roi_extractor.out_channels = 8
    config.test_dataloader.dataset.pipeline[1].scale = (96, 64)
    (root / 'mask.py').write_text(assignments(config.to_dict()))
    torch.manual_seed(0)
    torch.save(dict(state_dict=build_for(config.model).state_dict()), root / 'mask.pth')
    return root


@pytest.fixture(autouse=True)
def _among_the_files(files, monkeypatch):
    monkeypatch.chdir(files)


def rows_in(folder):
    return json.loads((folder / 'detections.json').read_bytes())


@pytest.mark.parametrize(('model', 'threshold'), [('owlvit', 0.15), ('detr', 0.7)])
def test_detection_has_the_threshold_of_the_family(model, threshold, tmp_path, capsys):
    assert omdet('detect', model, PHOTO, '--labels', 'red', 'green', '--out', tmp_path) == 0
    assert f'score {threshold} or more' in capsys.readouterr().out
    (found,) = OmDetInferencer(model)(PHOTO, ['red', 'green'])['predictions']
    assert len(rows_in(tmp_path)) == sum(score >= threshold for score in found['scores'])


@pytest.mark.parametrize('model', ['owlvit', 'detr', 'mask.pth'])
def test_a_model_scores_full_marks_on_its_own_best_detection(model, tmp_path):
    config = 'mask.py' if model == 'mask.pth' else None
    data, labels = (
        write_target(tmp_path / 'data', 2),
        ['red', 'green'] if model == 'owlvit' else None,
    )
    photo, file = data / 'val' / 'val0.png', data / 'annotations' / 'instances_val.json'
    (found,) = OmDetInferencer(model, config=config)(photo, labels)['predictions']
    name, (left, top, right, bottom) = found['label_names'][0], found['bboxes'][0]
    content = json.loads(file.read_bytes())
    names = labels or ['unknown', name.upper()]
    box = dict(id=1, image_id=0, bbox=[left, top, right - left, bottom - top])
    content.update(
        images=content['images'][:1],
        categories=[dict(id=number, name=text) for number, text in enumerate(names)],
        annotations=[box | dict(category_id=names.index(name) if labels else 1)],
    )
    file.write_text(json.dumps(content))
    options = [
        '--data',
        file,
        '--out',
        tmp_path / 'out.json',
        *(['--config', config] * bool(config)),
    ]
    assert omdet('test', model, *options) == 0
    (figures,) = json.loads((tmp_path / 'out.json').read_bytes()).values()
    assert figures['AP50'] == pytest.approx(1)


def test_an_mmdet_checkpoint_detects_as_in_mmdet(tmp_path, capsys):
    options = [PHOTO, '--score-thr', 0, '--out', tmp_path]
    assert omdet('detect', 'mask.pth', *options) != 0
    assert 'needs its config' in capsys.readouterr().err
    assert omdet('detect', 'mask.pth', '--config', 'mask.py', *options) == 0
    config = Config.fromfile('mask.py')
    model = build_for(config.model).eval()
    model.load_state_dict(load_checkpoint('mask.pth')['state_dict'])
    model.cfg = config
    with DefaultScope.overwrite_default_scope('mmdet'):
        theirs = inference_detector(model, PHOTO).pred_instances
    boxes = torch.tensor([row['box'] for row in rows_in(tmp_path)])
    torch.testing.assert_close(boxes, theirs.bboxes, atol=0.01, rtol=0)


def test_an_mmdet_config_trains_on_other_data_from_the_rows_of_its_classes(tmp_path):
    changes = IN_PROCESS | {'optim_wrapper.optimizer.lr': 0}
    train(
        'mask.py',
        start='mask.pth',
        data=['data'],
        steps=1,
        work_dir=tmp_path,
        cfg_options=changes,
    )
    new, name = Checkpoint.read(tmp_path / 'model.pth'), 'roi_head.bbox_head.fc_cls.weight'
    assert new.classes == ('cat', 'green', 'red')
    cat_and_background = load_checkpoint('mask.pth')['state_dict'][name][[15, 80]]
    assert torch.equal(new.state_dict[name][[0, 3]], cat_and_background)


def test_a_tuned_hub_detector_is_resumed_tuned_again_and_ranked(tmp_path):
    def run(config, name, **options):
        train(config, work_dir=tmp_path / name, cfg_options=IN_PROCESS, **options)
        return OmDetInferencer(tmp_path / name).model.network.model.state_dict()

    job = dict(start='detr', data=['data'], size=64, tune='head')
    first = run('omdet_nano', 'first', steps=1, **job)
    second = run('omdet_nano', 'first', steps=2, resume=True, **job)
    moved = {name for name in first if not torch.equal(first[name], second[name])}
    assert 'class_labels_classifier.weight' in moved
    assert not any('backbone' in name for name in moved)

    other = write_target(tmp_path / 'other', 2, ('red', 'emu'))
    third = run('pretrained', 'third', steps=1, start=tmp_path / 'first', data=[other])
    before, after = (state['class_labels_classifier.weight'] for state in (second, third))
    torch.testing.assert_close(after[1:], before[2:], atol=2e-3, rtol=0)

    zoo = write_zoo(tmp_path / 'zoo.yaml', [dict(name='own', checkpoint='third')])
    options = ['--zoo', zoo, '--image-size', 64, '--out', tmp_path / 'ranked']
    assert omdet('rank', '--target', write_target(tmp_path / 'more', 6), *options) == 0
    assert Config.fromfile(tmp_path / 'ranked' / 'finetune_own.py').model.type == 'HubDetector'


def test_phrases_stay_with_the_model(tmp_path):
    changes = IN_PROCESS | {'optim_wrapper.optimizer.lr': 0}
    job = dict(data=['data'], phrases=dict(cat='tabby'), steps=1, cfg_options=changes)
    train('pretrained', start='owlvit', work_dir=tmp_path, **job)
    tuned, plain = (
        OmDetInferencer(tmp_path)(PHOTO, 'cat'),
        OmDetInferencer('owlvit')(PHOTO, 'tabby'),
    )
    assert tuned['predictions'][0]['scores'] == pytest.approx(
        plain['predictions'][0]['scores'], abs=1e-5
    )


@pytest.mark.parametrize(('steps', 'zoomed'), [(2, 0), (7, 6)])
def test_only_a_long_run_augments_and_not_at_its_end(steps, zoomed, tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(RandomZoom, 'transform', lambda _, results: calls.append(1) or results)
    changes = IN_PROCESS | {'train_dataloader.dataset.pipeline.2.passes': 5}
    job = dict(data=['data'], steps=steps, work_dir=tmp_path, cfg_options=changes)
    train('pretrained', start='owlvit', **job)
    assert len(calls) == 2 * zoomed


def test_a_folder_of_runs_with_new_heads_never_gets_one_with_a_kept_head(tmp_path, capsys):
    zoo = write_zoo(tmp_path / 'zoo.yaml', [dict(name='own', hf=str(Path('detr').resolve()))])

    def finetune(out, *options):
        job = ['--target', 'data', '--zoo', zoo, '--steps', 1, '--image-size', 64]
        return omdet('finetune', *job, '--out', tmp_path / out, *options)

    def kind(out, seed):
        return Checkpoint.read(tmp_path / out / 'own' / f'seed_{seed}' / 'model.pth').model['type']

    assert finetune('today') == finetune('old', '--heads', 'new') == 0
    recipe = json.loads((tmp_path / 'old' / 'recipe.json').read_bytes())
    del recipe['heads']  # As 0.3.0 wrote it.
    (tmp_path / 'old' / 'recipe.json').write_text(json.dumps(recipe))
    assert finetune('old', '--heads', 'kept') != 0
    assert 'differ from these in: heads' in capsys.readouterr().err
    assert finetune('old', '--seeds', 2) == 0
    assert (kind('today', 0), kind('old', 1)) == ('HubDetector', 'OmDet')
