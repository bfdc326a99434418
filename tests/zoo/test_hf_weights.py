"""A tuned Hugging Face network is built from its settings alone, and takes its weights back."""

import json
import shutil

import pytest
import safetensors.torch
import torch
from support import tiny_hf

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.pretrained_pyramid import PretrainedPyramid
from mmdet_omdet.zoo.hf_weights import to_saved_names

SAVED = 'pretrained.backbone.saved.'


def tuned(folder, model):
    """A pyramid whose weights have all moved, with its stored config and weights."""
    config = dict(hf=tiny_hf.hf_folder(folder, model).hf, width=8)
    pyramid = PretrainedPyramid(**config).eval()
    for weight in pyramid.parameters():
        weight.data += 0.01 * torch.rand_like(weight)
    state = pyramid.state_dict()
    to_saved_names(pyramid, state)
    return pyramid, json.loads(json.dumps(pyramid.stored_config(config))), state


@pytest.mark.parametrize('kind', ['detr', 'rt_detr', 'owlvit', 'swin', 'dinov2'])
def test_a_network_gives_the_same_maps_once_its_folder_is_gone(kind, tmp_path):
    pyramid, config, state = tuned(tmp_path, getattr(tiny_hf, kind)())
    shutil.rmtree(tmp_path)
    again = PretrainedPyramid(**config).eval()
    again.load_state_dict(state)
    pixels = torch.randn(1, 3, 64, 96)
    torch.testing.assert_close(again(pixels), pyramid(pixels), atol=1e-4, rtol=0)


def test_weights_keep_the_published_names_and_none_may_be_missing(tmp_path):
    pyramid, _, state = tuned(tmp_path, tiny_hf.detr())
    published = safetensors.torch.load_file(tmp_path / 'model.safetensors')
    stored = {key.removeprefix(SAVED) for key in state if key.startswith('pretrained.')}
    assert 'model.encoder.layers.0.self_attn.out_proj.weight' in stored
    assert stored == {key for key in published if key.startswith('model.')}
    del state[f'{SAVED}model.input_projection.bias']
    with pytest.raises(UserError, match='lacks weights.*input_projection.bias'):
        pyramid.load_state_dict(state)


def test_the_parameter_names_of_transformers_4_still_load(tmp_path):
    pyramid, config, state = tuned(tmp_path, tiny_hf.detr())
    as_in_4 = {key.replace('.saved.model.', '.model.'): value for key, value in state.items()}
    again = PretrainedPyramid(**config)
    again.load_state_dict(as_in_4)
    torch.testing.assert_close(again.state_dict(), pyramid.state_dict())


def test_settings_lead_to_no_code_and_no_other_model(tmp_path):
    _, config, _ = tuned(tmp_path, tiny_hf.detr())
    (tmp_path / 'own.py').write_text(f'open({str(tmp_path / "ran")!r}, "w")')
    code = dict(auto_map=dict(AutoBackbone=f'{tmp_path}--own.Model'), attn_implementation='a/b')
    settings = config['settings'] | code
    settings['backbone_config'] |= code
    PretrainedPyramid(**config | dict(settings=settings))
    assert not (tmp_path / 'ran').exists()
    for name in (f'local-dir:{tmp_path}', str(tmp_path)):
        named = settings | dict(backbone_config=None, backbone=name, use_timm_backbone=True)
        with pytest.raises(UserError, match='refer to another model'):
            PretrainedPyramid(**config | dict(settings=named))
    with pytest.raises(UserError, match='no architecture'):
        PretrainedPyramid(timm='x', settings=dict(architecture=f'local-dir:{tmp_path}'))


def test_a_timm_backbone_with_options_is_built_without_asking_the_hub(monkeypatch):
    monkeypatch.setattr('huggingface_hub.HfApi.repo_exists', lambda *_: pytest.fail('asked'))
    backbone = dict(backbone='test_resnet', backbone_kwargs=dict(out_indices=[2, 3, 4]))
    settings = dict(model_type='deformable_detr', **backbone, **tiny_hf.TINY_DETR)
    pyramid = PretrainedPyramid(hf='gone', settings=settings)
    assert [tap.origin for tap in pyramid.taps] == [0, 1, 2]
