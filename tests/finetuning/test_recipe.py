"""mmdet's detector families, each thinned, on images that are nothing like COCO's."""

from dataclasses import replace

import pytest
import torch
from mmdet.registry import DATASETS, MODELS
from mmengine import DefaultScope, MessageHub
from mmengine.dataset import pseudo_collate
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from support.tiny_zoo import MODELS as TINY
from support.tiny_zoo import write_target

from mmdet_omdet.finetuning.recipe import training_config
from mmdet_omdet.finetuning.target import TrainingData
from mmdet_omdet.models.interface import detector_of
from mmdet_omdet.models.warm_start import fitting_weights
from mmdet_omdet.zoo.entries import ZooEntry

THIN = ('model.backbone.depth=18', 'model.backbone.base_channels=4')
THIN += ('model.backbone.stem_channels=4',)
SHALLOW = ('model.encoder.num_layers=1', 'model.decoder.num_layers=1')
FAMILIES = TINY | {
    'yolox': ('mmdet::yolox/yolox_nano_8xb8-300e_coco.py', ()),
    'rtmdet': ('mmdet::rtmdet/rtmdet_tiny_8xb32-300e_coco.py', ()),
    'dino': (
        'mmdet::dino/dino-4scale_r50_8xb2-12e_coco.py',
        (*THIN, *SHALLOW, 'model.neck.in_channels=[8,16,32]'),
    ),
    'detr': (
        'mmdet::detr/detr_r50_8xb2-150e_coco.py',
        (*THIN, *SHALLOW, 'model.neck.in_channels=[32]'),
    ),
    'tood': ('mmdet::tood/tood_r50_fpn_1x_coco.py', (*THIN, 'model.neck.in_channels=[4,8,16,32]')),
    'centernet': (
        'mmdet::centernet/centernet_r18_8xb16-crop512-140e_coco.py',
        (*THIN, 'model.neck.in_channels=32'),
    ),
    'ssdlite': ('mmdet::ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py', ()),
}


@pytest.fixture(scope='module')
def config_for(tmp_path_factory):
    folder = tmp_path_factory.mktemp('recipe')
    data = TrainingData(str(write_target(folder, 2, ('thing',))), None, ('thing',), (64, 32), 5)
    torch.save(dict.fromkeys(['backbone.x', 'bbox_head.x'], torch.zeros(1)), folder / 'any.pth')

    def config_for(family, **changes):
        config, options = FAMILIES[family]
        entry = ZooEntry(family, config, str(folder / 'any.pth'), cfg_options=options)
        return training_config(entry, replace(data, **changes))

    with DefaultScope.overwrite_default_scope('mmdet'):
        torch.manual_seed(0)
        yield config_for


def parts(config):
    """The detector, and one image for training and one for testing."""
    model = revert_sync_batchnorm(MODELS.build(config.model))
    datasets = (DATASETS.build(config[f'{role}_dataloader'].dataset) for role in ('train', 'val'))
    return model, *(pseudo_collate([dataset[0]]) for dataset in datasets)


@pytest.mark.parametrize('family', ['yolox', 'dino', 'tood', 'centernet'])
def test_a_detector_learns_from_and_finds_in_one_small_image_at_one_size(family, config_for):
    model, training, testing = parts(config_for(family))
    for name, value in dict(iter=9, epoch=0).items():  # YOLOX drew a new size every tenth step.
        MessageHub.get_current_instance().update_info(name, value)
    seen = model.data_preprocessor(training, True)
    assert seen['inputs'].shape == model.data_preprocessor(testing, False)['inputs'].shape
    assert model.parse_losses(model.train()(**seen, mode='loss'))[0].isfinite()
    with torch.no_grad():
        (found,) = model.eval().test_step(testing)
    height, width = found.ori_shape
    if family == 'dino':
        assert (found.pred_instances.bboxes <= torch.tensor([width, height] * 2) + 1e-3).all()


def test_batchnorm_on_a_map_of_one_cell_never_gets_a_lone_image(config_for, tmp_path):
    config = config_for('ssdlite', path=str(write_target(tmp_path, 3, ('thing',))))
    loader = Runner.build_dataloader(config.train_dataloader | dict(num_workers=0), seed=0)
    assert [len(batch['inputs']) for batch in loader] == [2]


def test_ssd_detects(config_for):
    model, _, testing = parts(config_for('ssdlite'))
    (found,) = detector_of(model.eval(), ['thing']).predict(testing)
    assert set(found.pred_instances.label_names) == {'thing'}


def test_a_rate_for_huge_batches_does_not_throw_the_weights_about(config_for):
    config = config_for('rtmdet')
    layer = torch.nn.Linear(8, 8, bias=False)
    before = layer.weight.detach().clone()
    build_optim_wrapper(layer, config.optim_wrapper).update_params(layer.weight.sum())
    as_large_as_batch_4_allows = 4e-3 * (4 / 256) ** 0.5
    assert 1e-5 < (layer.weight - before).abs().max() <= as_large_as_batch_4_allows


@pytest.mark.parametrize('family', ['retina', 'faster', 'detr'])
def test_a_detector_can_report_every_object_of_a_crowded_image(family, config_for):
    config = config_for(family, scale=(400, 400), objects=1100)
    for settings in (config.model.test_cfg, config.model.test_cfg.get('rcnn', {})):
        settings['score_thr'] = 0
    model, _, testing = parts(config)
    with torch.no_grad():
        assert len(model.eval().test_step(testing)[0].pred_instances) >= 1100


def test_a_detector_with_more_queries_keeps_those_that_it_had(config_for):
    usual, crowded = (MODELS.build(config_for('detr', objects=n).model) for n in (100, 101))
    assert usual.num_queries == 100 < crowded.num_queries
    crowded.load_state_dict(fitting_weights(crowded, usual.state_dict())[0])
    assert torch.equal(crowded.query_embedding.weight[:100], usual.query_embedding.weight)
