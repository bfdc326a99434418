"""Each shipped config takes a step on a tiny copy of its data."""

import json
import math
import shutil
from functools import lru_cache

import pytest
import torch
from mmdet.registry import DATASETS
from mmengine.config import Config, ConfigDict
from mmengine.dataset import pseudo_collate
from mmengine.registry import DefaultScope
from support import layouts
from support.runs import omdet
from support.tiny_omdet import CLIP_TOWER, build, shipped

from mmdet_omdet.apis.configs import shipped_configs
from mmdet_omdet.apis.sizes import set_size
from mmdet_omdet.datasets.catalog import catalog
from mmdet_omdet.storage.plain_config import to_plain
from mmdet_omdet.zoo.building import without_downloads

OWN_DATA = ('omdet_nano', 'omdet_gpu')


@pytest.fixture(scope='module')
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp('data')
    groups = catalog()['ov_coco']['test']['groups']
    layouts.coco(
        root / 'coco',
        ['zebra', 'cat', 'fire hydrant', *{*groups['base'], *groups['novel']} - {'zebra', 'cat'}],
    )
    shutil.move(layouts.lvis(root / 'coco') / 'annotations', root / 'lvis')
    (root / 'coco' / 'annotations').mkdir()
    for file in (root / 'lvis').glob('instances_*'):
        shutil.move(file, root / 'coco' / 'annotations')
    (root / 'lvis/lvis_v1_minival.json').rename(root / catalog()['lvis_minival']['path'])
    for name in ('objects365', 'wider_face', 'wider_pedestrian', 'flickr30k'):
        getattr(layouts, name)(root / name)
    layouts.vocdevkit(root)
    layouts.odvg(root / 'grounding')
    for name in ('bees', 'chess'):
        layouts.roboflow(root / 'rf100' / name)
    for task in catalog()['odinw13'] + catalog()['odinw35'][1:]:
        layouts.odinw(root / task['path'], flat=task['path'].endswith('export'))
    genome = json.loads(
        (layouts.phrasecut(root / 'VGPhraseCut_v0') / 'image_data_split.json').read_text()
    )
    layouts.write_file(root / 'visual_genome' / 'image_data.json', genome)
    layouts.gqa(root / 'gqa')
    return root


@lru_cache(maxsize=1)
def real_model(config):
    """At its real size, but with few queries, and without weights from the hub."""
    config = ConfigDict(without_downloads(json.loads(config)))
    if 'openai' in config.roi_head.text_encoder.tower:
        config.roi_head.text_encoder.tower = CLIP_TOWER
    if config.rpn_head:
        config.rpn_head.num_proposals = 4
    model = build(config)
    if model.with_rpn:
        model.rpn_head.init_weights()
    return model


def dataset_of(name, role, root):
    config = Config(shipped(name)[f'{role}_dataloader'].dataset.to_dict())._cfg_dict
    set_size(config.pipeline, 96)
    sources = dict(sources=['coco']) if name in OWN_DATA else {}
    with DefaultScope.overwrite_default_scope('mmdet'):
        return DATASETS.build(config | dict(data_root=str(root)) | sources)


def model_key(name):
    return json.dumps(to_plain(shipped(name).model))


WITH_TESTS_OF_THEIR_OWN = ('pretrained', 'omdet_open', 'omdet_open_v2')
TRAINING = sorted(
    (
        n
        for n in shipped_configs()
        if n not in WITH_TESTS_OF_THEIR_OWN and shipped(n).train_dataloader
    ),
    key=model_key,
)


@pytest.mark.parametrize('name', TRAINING)
def test_a_training_config_takes_a_step(name, root):
    model, dataset = real_model(model_key(name)), dataset_of(name, 'train', root)
    assert all(dataset[end - 1]['data_samples'].text for end in dataset.cumulative_sizes)
    data = model.data_preprocessor(pseudo_collate([dataset[0], dataset[-1]]), True)
    loss = sum(model.train()(**data, mode='loss').values())
    (gradient,) = torch.autograd.grad(loss, model.neck.lateral_convs[0].conv.weight)
    assert 0 < gradient.abs().max() < math.inf
    assert len(dataset_of(name, 'val', root)) > 0


@pytest.mark.parametrize(
    ('name', 'rows', 'figures'),
    [
        ('test_coco', 1, {'AP'}),
        ('test_lvis_minival', 1, {'AP', 'APc', 'APf'}),
        ('test_flickr30k', 1, {'R@1', 'R@5', 'R@10'}),
        ('odinw13_zero_shot', 14, {'AP'}),
        ('odinw35_zero_shot', 36, {'AP'}),
        ('ov_coco', 1, {'AP50_base', 'AP50_novel'}),
        ('ov_lvis', 1, {'APc', 'APf'}),
        ('table7_joint', 4, {'AP'}),
    ],
)
def test_a_config_tests_a_checkpoint(name, rows, figures, root, trained, tmp_path):
    out = tmp_path / 'figures.json'
    assert omdet('test', trained / 'run', '--config', name, '--data-root', root, '--out', out) == 0
    report = json.loads(out.read_text())
    assert len(report) == rows
    assert all(figures <= row.keys() for row in report.values())
    if 'mean' in report:
        mean = report.pop('mean')['AP']
        assert mean == pytest.approx(sum(row['AP'] for row in report.values()) / len(report))


def test_odinw_fine_tunes_each_task_on_its_own(root, trained, tmp_path):
    two = [f'{role}_dataloader.dataset.sources=[wider_face,voc]' for role in ('train', 'val')]
    two += [f'{role}_dataloader.num_workers=0' for role in ('train', 'val')]
    options = ['--from', trained / 'run/model.pth', '--data-root', root, '--size', 96, '--steps', 1]
    assert (
        omdet('train', 'odinw13_few_shot', *options, '--work-dir', tmp_path, '--cfg-options', *two)
        == 0
    )
    assert list(json.loads((tmp_path / 'metrics.json').read_text())) == [
        'wider_face',
        'voc',
        'mean',
    ]
    assert len(list(tmp_path.glob('*/model.pth'))) == 2


def test_the_papers_models_have_the_papers_settings():
    for name, backbone in dict(omdet_b='convnext_base', omdet_t='convnext_tiny').items():
        config = shipped(name)
        head, loop = config.model.roi_head, config.train_cfg
        assert config.model.backbone.name == f'{backbone}.fb_in22k'
        assert (config.model.rpn_head.num_proposals, head.num_blocks, head.max_labels) == (
            300,
            6,
            80,
        )
        assert (config.total_batch_size, config.optim_wrapper.optimizer.lr) == (40, 5e-5)
        assert (loop.max_epochs, loop.schedule.decay_at) == (36, (0.7, 0.9))


def test_v2_and_the_open_vocabulary_configs_never_see_what_they_are_tested_on(root):
    v2 = dataset_of('omdet_v2_b', 'train', root)
    paths = [v2.get_data_info(index)['img_path'] for index in range(len(v2))]
    assert not any('/coco/' in path or path.endswith('/100.jpg') for path in paths)
    classes = [dataset_of('ov_coco', role, root).metainfo['classes'] for role in ('train', 'val')]
    assert [len(names) for names in classes] == [48, 65]
    assert dataset_of('ov_lvis', 'train', root).metainfo['classes'] == ('cat', 'dog')
