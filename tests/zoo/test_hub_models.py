"""timm and Hugging Face entries, against what their own libraries compute."""

import shutil

import pytest
import safetensors.torch
import timm
import torch
import transformers
from support.point_features import assert_reads
from support.stock_features import pool
from support.tiny_hf import IMAGENET, TINY, detr, hf_folder, rt_detr, tiny_resnet

from mmdet_omdet.errors import UserError
from mmdet_omdet.ranking.features.loading import load_extractor
from mmdet_omdet.storage import hosts
from mmdet_omdet.zoo.entries import ZooEntry, read_zoo, select
from mmdet_omdet.zoo.hub_files import hub_folder
from mmdet_omdet.zoo.identity import fingerprint


@pytest.fixture(autouse=True)
def _no_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def pixels(scene, mean=IMAGENET['image_mean'], std=IMAGENET['image_std']):
    batch = torch.zeros(2, 3, 96, 160)
    for padded, image in zip(batch, scene.images, strict=True):
        rgb = image.flip(0).permute(1, 2, 0) / 255
        normalised = (rgb - torch.tensor(mean)) / torch.tensor(std)
        padded[:, : len(rgb), : rgb.shape[1]] = normalised.permute(2, 0, 1)
    return batch


def assert_features(entry, scene, maps, strides, read=None):
    """``read`` has the head score's maps by stride, if they are not the first three."""
    extractor = load_extractor(entry, 'cpu', torch.float32)
    assert extractor.strides == strides
    wanted = pool(maps, strides, scene.boxes)
    torch.testing.assert_close(
        extractor(*scene.inputs), wanted, rtol=0, atol=2e-4 * float(wanted.abs().max())
    )
    assert_reads(extractor, scene, read or dict(zip(strides[:3], maps, strict=False)))


@pytest.mark.parametrize(
    'entry', [one for one in read_zoo('hub') if one.timm], ids=lambda one: one.name
)
def test_the_hub_zoos_timm_models_give_their_stride_16_stage(entry, scene):
    model = timm.create_model(entry.timm, pretrained=True, features_only=True).eval()
    maps = dict(zip(model.feature_info.reduction(), model(pixels(scene)), strict=True))
    assert_features(
        entry, scene, [maps[16]], [16], {stride: maps[stride] for stride in (8, 16, 32)}
    )


def test_detr_gives_what_its_transformer_reads(scene):
    (entry,) = select(read_zoo('hub'), ['detr_r50'])
    model, maps = transformers.DetrModel.from_pretrained(hub_folder(entry)), []
    stages = [one for name, one in model.named_modules() if name.endswith(('layer2', 'layer3'))]
    for layer in (*stages, model.input_projection):
        layer.register_forward_hook(lambda *call: maps.append(call[2]))
    model(pixels(scene))
    assert_features(entry, scene, maps[2:], [32], dict(zip((8, 16, 32), maps, strict=True)))


def test_swin_gives_its_third_stage(scene):
    (entry,) = select(read_zoo('hub'), ['swin_tiny'])
    model = transformers.SwinBackbone.from_pretrained(hub_folder(entry), out_indices=[2, 3, 4])
    maps = dict(zip((8, 16, 32), model(pixels(scene)).feature_maps, strict=True))
    assert_features(entry, scene, [maps[16]], [16], maps)


@pytest.mark.parametrize('name', ['efficientnet_b0', 'convnext_tiny', 'swin_tiny'])
def test_bfloat16_stays_near_float32_and_a_mobile_network_keeps_float32(name, scene):
    (entry,) = select(read_zoo('hub'), [name])
    wanted, got = (
        load_extractor(entry, 'cpu', kind)(*scene.inputs)
        for kind in (torch.float32, torch.bfloat16)
    )
    error = (got - wanted).norm() / wanted.norm()
    assert error == 0 if name == 'efficientnet_b0' else 0 < error < 0.05


def test_a_deformable_detr_gives_its_four_levels(scene, tmp_path):
    model, maps = detr('DeformableDetr'), []
    entry = hf_folder(tmp_path, model)
    for layer in model.model.input_proj:
        layer.register_forward_hook(lambda *call: maps.append(call[2]))
    model(pixels(scene))
    assert_features(entry, scene, maps, [8, 16, 32, 64])


def test_an_rt_detr_gives_its_pyramid_from_pixels_that_are_only_rescaled(scene, tmp_path):
    model, maps = rt_detr(), []
    entry = hf_folder(tmp_path, model, do_normalize=False)
    for layer in model.model.decoder_input_proj:
        layer.register_forward_hook(lambda *call: maps.append(call[2]))
    model(pixels(scene, 0, 1))
    assert_features(entry, scene, maps, [8, 16, 32])


def test_yolos_gives_its_patch_tokens(scene, tmp_path):
    config = transformers.YolosConfig(image_size=[32, 32], num_detection_tokens=3, **TINY)
    model = transformers.YolosForObjectDetection(config)
    entry = hf_folder(tmp_path, model)
    tokens = model(pixels(scene)).last_hidden_state[:, 1:-3]
    assert_features(entry, scene, [tokens.transpose(1, 2).reshape(2, 8, 6, 10)], [16])


@pytest.mark.parametrize(
    ('name', 'arguments'),
    [
        ('vit_tiny_patch16_224', {'depth': 3, 'dynamic_img_size': True}),
        (
            'swin_tiny_patch4_window7_224',
            {'depths': [1] * 4, 'embed_dim': 24, 'strict_img_size': False},
        ),
    ],
)
def test_a_timm_folder_of_a_fixed_size_model_takes_any_size(name, arguments, scene, tmp_path):
    model = timm.create_model(name, **arguments).eval()
    stored = dict(list(arguments.items())[:-1])
    timm.models._hub.save_for_hf(model, tmp_path, model_args=stored, safe_serialization=True)
    settings = model.pretrained_cfg
    maps = model.forward_intermediates(
        pixels(scene, settings['mean'], settings['std']), intermediates_only=True
    )
    # Of a plain transformer's blocks, which all have one stride, the last counts.
    read = {160 // level.shape[3]: level for level in maps if level.shape[3] <= 20}
    assert_features(ZooEntry('own', timm=str(tmp_path)), scene, [read[16]], [16], read)


def test_a_missing_weight_is_an_error_in_either_library(tmp_path):
    own_timm = ZooEntry('own', timm=str(tmp_path / 'timm'))
    shutil.copytree(hub_folder(ZooEntry('', timm='mobilenetv3_large_100.ra_in1k')), own_timm.timm)
    own_hf = hf_folder(tmp_path / 'hf', transformers.ResNetModel(tiny_resnet()))
    for entry in (own_timm, own_hf):
        path = hub_folder(entry) / 'model.safetensors'
        state = safetensors.torch.load(path.read_bytes())
        del state[min(key for key in state if key.endswith('.weight'))]
        safetensors.torch.save_file(state, path, {'format': 'pt'})
        with pytest.raises(UserError, match='lacks weights'):
            load_extractor(entry, 'cpu')


def test_models_that_cannot_be_ranked_say_why(tmp_path):
    entry = hf_folder(tmp_path, transformers.BertModel(transformers.BertConfig(**TINY)))
    with pytest.raises(UserError, match='type bert cannot be ranked'):
        load_extractor(entry, 'cpu')
    (tmp_path / 'preprocessor_config.json').unlink()
    with pytest.raises(UserError, match='no preprocessor_config.json'):
        fingerprint(entry)
    with pytest.raises(UserError, match="no weights for 'resnet19'"):
        fingerprint(ZooEntry('own', timm='resnet19'))


def test_a_first_download_writes_one_line_to_a_log(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr('huggingface_hub.constants.HF_HUB_CACHE', str(tmp_path))
    entry = ZooEntry('small', timm='mobilenetv3_large_100.ra_in1k')
    assert hub_folder(entry) == hub_folder(entry)
    assert capfd.readouterr().err == f'Downloading small (timm/{entry.timm})\n'


@pytest.mark.parametrize(
    ('fault', 'message', 'requests'), [(404, 'answers 404', 3), ('hang', 'cannot be reached', 1)]
)
def test_a_hub_that_is_down_is_asked_once(fault, message, requests, monkeypatch):
    from support.file_server import file_server

    monkeypatch.setattr(hosts, '_outages', {})
    monkeypatch.setattr('mmdet_omdet.zoo.hub_files._TIMEOUT', 0.3)
    with file_server() as server:
        monkeypatch.setattr('huggingface_hub.constants.ENDPOINT', server.url)
        server.faults += [fault] * 9
        for number in range(3):
            with pytest.raises(UserError, match=message):
                fingerprint(ZooEntry('own', hf=f'test/absent-{number}'))
    assert sum('absent' in path for path, _ in server.requests) == requests
