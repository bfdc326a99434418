"""All 33 detectors, from their real configs, against stock mmdet."""

from dataclasses import replace

import pytest
import torch
from support import stock_features as stock
from support.classic import running_in_classic
from support.detectors import build_detector, made_up_weights, save_as_published

from mmdet_omdet.ranking.features.loading import load_extractor
from mmdet_omdet.storage.plain_config import to_plain
from mmdet_omdet.zoo.entries import read_zoo
from mmdet_omdet.zoo.mmdet_models import read_config

ZOO = {entry.name: entry for entry in read_zoo()}


def published_strides(name):
    if name.startswith(('fcos', 'retinanet')):
        return [8, 16, 32, 64, 128]
    if name.startswith(('deformable_detr', 'detreg')):
        return [8, 16, 32, 64]
    return [32] if name.startswith('up_detr') else [4, 8, 16, 32]


def assert_same_features(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4 * float(theirs.abs().max()))


@pytest.fixture(scope='module')
def weights():
    return {name: made_up_weights(entry) for name, entry in ZOO.items()}


@pytest.fixture(scope='module')
def results(weights, scene, tmp_path_factory):
    """From a name to its strides and features, computed at the first request."""
    folder, done = tmp_path_factory.mktemp('zoo'), {}

    def compute(name):
        if name not in done:
            path = folder / f'{name}.pth'
            save_as_published(name, weights[name], path)
            extractor = load_extractor(
                replace(ZOO[name], checkpoint=str(path)), 'cpu', torch.float32
            )
            done[name] = extractor.strides, extractor(*scene.inputs)
        return done[name]

    return compute


def test_all_33_give_the_features_of_stock_mmdet_with_compiled_ops(
    weights, results, scene, tmp_path
):
    models = {
        name: (to_plain(read_config(entry).model), weights[name], published_strides(name))
        for name, entry in ZOO.items()
    }
    torch.save({'models': models, 'images': scene.images, 'boxes': scene.boxes}, tmp_path / 'job')
    with running_in_classic(stock.__file__, tmp_path / 'job', tmp_path / 'out'):
        ours = {name: results(name)[1] for name in ZOO}
    theirs = torch.load(tmp_path / 'out')
    assert len(theirs) == 33
    for name in ZOO:
        assert_same_features(ours[name], theirs[name])


@pytest.mark.parametrize('name', ZOO)
def test_each_model_gives_features_from_its_published_strides(name, results):
    strides, features = results(name)
    assert strides == published_strides(name)
    assert features.shape == (8, 256)
    assert features.isfinite().all()
    assert features.std(0).min() > 0


@pytest.mark.parametrize('name', ['dcn_r50', 'fcos_r50', 'regnet_400mf', 'soco_r50', 'detreg_r50'])
def test_features_are_those_of_stock_mmdet_in_this_install(name, weights, results, scene):
    detector = build_detector(read_config(ZOO[name])).eval()
    detector.load_state_dict(weights[name])
    theirs = stock.stock_features(detector, published_strides(name), scene.images, scene.boxes)
    assert_same_features(results(name)[1], theirs)
