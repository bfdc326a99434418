"""Users' own mmdet and OmDet models, and checkpoints that do not fit."""

from dataclasses import replace

import pytest
import torch
from support import stock_features as stock
from support.detectors import build_detector, made_up_weights, with_checkpoint, zoo_entry
from support.point_features import assert_reads

from mmdet_omdet.errors import UserError
from mmdet_omdet.ranking.features.loading import load_extractor
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.mmdet_models import read_config, read_detector

SMALL = zoo_entry('retinanet_r18')
PYRAMID = [8, 16, 32, 64, 128]


@pytest.fixture(scope='module')
def weights():
    return made_up_weights(SMALL)


def saved(folder, content, entry=SMALL):
    torch.save(content, folder / 'model.pth')
    return replace(entry, checkpoint=str(folder / 'model.pth'))


def preprocessed(detector, scene):
    return detector.data_preprocessor({'inputs': scene.images})['inputs']


def relative_error(ours, theirs):
    return float((ours - theirs).abs().max() / theirs.abs().max())


@pytest.mark.parametrize(
    ('config', 'options', 'strides'),
    [
        ('yolox/yolox_nano_8xb8-300e_coco.py', '', [8, 16, 32]),
        ('ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py', '', [16]),
        ('swin/retinanet_swin-t-p4-w7_fpn_1x_coco.py', 'backbone.depths=[2,2,2,2]', PYRAMID),
        (None, 'backbone.type=ResNetV1d backbone.out_indices=(0,1,2,3)', PYRAMID),
        (None, 'backbone.norm_cfg.type=SyncBN neck.type=PAFPN', PYRAMID),
        (None, 'backbone.norm_cfg.type=GN backbone.norm_cfg.num_groups=8', PYRAMID),
        (
            None,
            'backbone.type=Res2Net backbone.depth=50 backbone.base_width=4 backbone.dcn.type=DCNv2 '
            'backbone.stage_with_dcn=(False,False,True,False) neck.in_channels=[256,512,1024,2048]',
            PYRAMID,
        ),
    ],
    ids=[
        'yolox',
        'unequal widths',
        'swin',
        'deep stem',
        'sync norm and PAFPN',
        'group norm',
        'deformable',
    ],
)
def test_other_architectures_give_the_features_of_stock_mmdet(
    config, options, strides, scene, tmp_path
):
    options = tuple(f'model.{option}' for option in options.split())
    entry = ZooEntry('own', f'mmdet::{config}' if config else SMALL.config, cfg_options=options)
    extractor = load_extractor(with_checkpoint(entry, tmp_path), 'cpu', torch.float32)
    detector = build_detector(read_config(entry)).eval()
    detector.load_state_dict(made_up_weights(entry))
    assert extractor.strides == strides
    wanted = stock.stock_features(detector, strides, scene.images, scene.boxes)
    assert relative_error(extractor(*scene.inputs), wanted) < 1e-4
    if len(strides) > 1:
        maps = detector.extract_feat(preprocessed(detector, scene))
        assert_reads(extractor, scene, dict(zip(strides[:3], maps, strict=False)))


def test_strides_that_the_neck_lacks_are_read_from_the_backbones_stages(scene, tmp_path):
    entry = replace(SMALL, cfg_options=('model.neck.start_level=3',))
    detector = build_detector(read_config(entry)).eval()
    detector.load_state_dict(made_up_weights(entry))
    stages = detector.backbone(preprocessed(detector, scene))
    extractor = load_extractor(with_checkpoint(entry, tmp_path), 'cpu', torch.float32)
    assert_reads(extractor, scene, {8: stages[1], 16: stages[2], 32: detector.neck(stages)[0]})


@pytest.mark.parametrize(
    ('neck', 'stride', 'channels'), [(False, None, 256), (False, 8, 128), (True, 32, 256)]
)
def test_one_map_is_used_without_a_neck_or_on_request(
    neck, stride, channels, weights, scene, tmp_path
):
    entry = replace(SMALL, stride=stride, cfg_options=() if neck else ('model.neck=None',))
    state = {key: value for key, value in weights.items() if neck or 'neck' not in key}
    extractor = load_extractor(saved(tmp_path, state, entry), 'cpu', torch.float32)
    detector = build_detector(read_config(entry)).eval()
    detector.load_state_dict(state)
    maps = {160 // m.shape[3]: m for m in detector.extract_feat(preprocessed(detector, scene))}
    level = maps[stride or 16]
    assert extractor.channels == channels
    wanted = stock.pool([level.detach()], [stride or 16], scene.boxes)
    assert relative_error(extractor(*scene.inputs), wanted) < 1e-4
    assert_reads(extractor, scene, {s: maps[s] for s in ([stride] if stride else [8, 16, 32])})


@pytest.mark.parametrize('name', ['retinanet_r18', 'deformable_detr_r50', 'dcn_r50'])
def test_bfloat16_stays_near_float32(name, scene, tmp_path):
    entry = with_checkpoint(zoo_entry(name), tmp_path)
    wanted, got = (
        load_extractor(entry, 'cpu', kind)(*scene.inputs)
        for kind in (torch.float32, torch.bfloat16)
    )
    assert got.dtype == torch.float32
    assert 0 < (got - wanted).norm() / wanted.norm() < 0.05


def test_loading_is_silent_and_gives_the_models_cost(weights, scene, tmp_path, capfd):
    from torch.utils.flop_counter import FlopCounterMode

    extractor = load_extractor(saved(tmp_path, weights), 'cpu')
    assert capfd.readouterr() == ('', '')
    detector = build_detector(read_config(SMALL)).eval().requires_grad_(False)
    with FlopCounterMode(display=False) as counter:
        detector.extract_feat(torch.zeros(1, 3, 128, 256))
    assert extractor.gflops(128, 256) == pytest.approx(counter.get_total_flops() / 1e9)
    parts = (*detector.backbone.parameters(), *detector.neck.parameters())
    assert extractor.parameter_count == sum(weight.numel() for weight in parts)
    assert extractor(scene.inputs[0], [torch.zeros(0, 4)] * 2).shape == (0, 256)


@pytest.mark.parametrize(
    ('key', 'value', 'message'),
    [
        ('neck.fpn_convs.1.conv.bias', None, 'lacks weights.*neck.fpn_convs.1.conv.bias'),
        ('backbone.bn1.running_var', None, 'lacks weights.*backbone.bn1.running_var'),
        ('backbone.conv1.weight', torch.ones(64, 3, 3, 3), r'shape \(64, 3, 3, 3\)'),
        ('backbone.layer3.2.conv1.weight', torch.ones(1), 'model lacks: backbone.layer3.2'),
        ('backbone.bn1.bias', torch.full((64,), torch.nan), 'not finite'),
    ],
)
def test_a_weight_that_does_not_fit_is_an_error(key, value, message, weights, tmp_path):
    state = {
        name: weight for name, weight in (weights | {key: value}).items() if weight is not None
    }
    with pytest.raises(UserError, match=message):
        load_extractor(saved(tmp_path, {'state_dict': state}), 'cpu')


def test_a_classifiers_file_is_not_taken_for_a_detectors(tmp_path):
    with pytest.raises(UserError, match='holds no backbone weights'):
        load_extractor(saved(tmp_path, {'conv1.weight': torch.ones(1)}), 'cpu')


def test_a_config_that_fails_gives_its_reason(weights, tmp_path):
    entry = replace(SMALL, cfg_options=('model.backbone.type=Unheard',))
    with pytest.raises(UserError, match='cannot be built.*Unheard'):
        load_extractor(saved(tmp_path, weights, entry), 'cpu')


@pytest.mark.parametrize(('name', 'is_whole'), [('retinanet_r18', True), ('insloc_r50', False)])
def test_only_mmdets_own_files_fit_the_head_of_their_config(name, is_whole, tmp_path):
    assert read_detector(with_checkpoint(zoo_entry(name), tmp_path)).is_whole == is_whole


@pytest.mark.parametrize(
    ('meta', 'message'),
    [
        ({'cfg': 'raise SystemExit'}, 'needs a config'),
        ({'omdet': {'format': 3}}, 'Upgrade'),
        ({'omdet': {'format': 1, 'model': {'type': 'sys.exit'}, 'pipeline': []}}, 'could run code'),
    ],
)
def test_nothing_in_a_checkpoint_is_run(meta, message, weights, tmp_path):
    entry = saved(tmp_path, {'state_dict': weights, 'meta': meta}, ZooEntry('own'))
    with pytest.raises(UserError, match=message):
        load_extractor(entry, 'cpu')


def test_an_omdet_run_needs_only_its_work_dir(trained, scene, float32):
    from mmdet_omdet.zoo.checkpoint import Checkpoint

    extractor = load_extractor(
        ZooEntry('own', checkpoint=str(trained / 'run')), 'cpu', torch.float32
    )
    detector = Checkpoint.read(trained / 'run' / 'model.pth').build()
    wanted = stock.stock_features(detector, extractor.strides, scene.images, scene.boxes)
    assert extractor.strides == list(detector.roi_head.strides)
    assert relative_error(extractor(*scene.inputs), wanted) < 1e-4
