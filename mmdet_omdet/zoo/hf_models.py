"""Detectors and backbones from Hugging Face transformers."""

from typing import Any

from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.early_exit import EarlyExit
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_settings import config_of, self_contained
from mmdet_omdet.zoo.hf_weights import SavedForm, from_pretrained
from mmdet_omdet.zoo.hub_files import hub_folder, model_files, read_settings
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.normalisation import Normalisation

# The layers that make a DETR's pyramid, in RT-DETR, DETR and Deformable DETR.
_PROJECTIONS = ('decoder_input_proj', 'input_projection', 'input_proj')
# Models whose one map is a sequence of patch tokens, after a class token.
_PATCH_MODELS = ('yolos', 'owlvit', 'owlv2', 'vit')


def hf_normalisation(entry: ZooEntry) -> Normalisation:
    settings = read_settings(hub_folder(entry) / 'preprocessor_config.json')
    scale = 1 / settings.get('rescale_factor', 1 / 255) if settings.get('do_rescale', True) else 1
    if not settings.get('do_normalize', True):
        return Normalisation.from_hub([0], [1], scale)
    return Normalisation.from_hub(settings['image_mean'], settings['image_std'], scale)


def load_hf_network(entry: ZooEntry, settings: dict[str, Any] | None = None) -> Network:
    import transformers

    weights, normalisation = None, Normalisation()
    if settings is None:
        file, *_, weights = model_files(entry, hub_folder(entry))
        settings = self_contained(_with_backbone_config(read_settings(file)))
        normalisation = hf_normalisation(entry)
    config = config_of(settings)

    def load(classes: Any) -> Any:
        kind = classes[type(config)]
        if weights is None:
            return kind._from_config(config)
        return from_pretrained(kind, config, load_checkpoint(weights, mmap=True), weights)

    wrapper: nn.Module
    if config.model_type in _PATCH_MODELS:
        whole = load(transformers.MODEL_MAPPING)
        wrapper = _PatchTokens(getattr(whole, 'vision_model', whole))
    elif type(config) in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
        whole = load(transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING)
        base = getattr(whole, 'model', whole.base_model)  # In 4.51, RT-DETR's base is itself.
        wrapper = EarlyExit(base, _projections(base))
    elif type(config) in transformers.MODEL_FOR_BACKBONE_MAPPING:
        config.out_features = list(config.stage_names[1:])
        wrapper = _FeatureMaps(whole := load(transformers.MODEL_FOR_BACKBONE_MAPPING))
    else:
        raise _unsupported(config)
    SavedForm(whole, wrapper)
    strides = [wrapper.patch_size] if isinstance(wrapper, _PatchTokens) else None
    return Network(wrapper, None, normalisation, isinstance(wrapper, EarlyExit), strides, settings)


def _with_backbone_config(settings: dict[str, Any]) -> dict[str, Any]:
    """A detector may give its backbone as the name of another model of the hub."""
    name = settings.get('backbone')
    if not name or settings.get('use_timm_backbone', True) or settings.get('backbone_config'):
        return settings
    from transformers import PretrainedConfig

    backbone = PretrainedConfig.get_config_dict(name)[0] | (settings.get('backbone_kwargs') or {})
    if 'out_indices' in (settings.get('backbone_kwargs') or {}):
        backbone.pop('out_features', None)
    return settings | dict(backbone_config=backbone, backbone_kwargs=None)


def _projections(model: Any) -> list[nn.Module]:
    for name in _PROJECTIONS:
        if (layers := getattr(model, name, None)) is not None:
            return list(layers) if isinstance(layers, nn.ModuleList) else [layers]
    raise _unsupported(model.config)


def _unsupported(config: Any) -> UserError:
    return UserError(
        f'Models of type {config.model_type} cannot be ranked. Give a DETR, RT-DETR, YOLOS or '
        'OWL-ViT, or a model that AutoBackbone loads.'
    )


class _FeatureMaps(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor) -> list[Tensor]:
        return list(self.model(pixels).feature_maps)


class _PatchTokens(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self.patch_size = model, model.config.patch_size
        # YOLOS always fits its position embeddings to the image.
        is_yolos = model.config.model_type == 'yolos'
        self.options = {} if is_yolos else {'interpolate_pos_encoding': True}

    def forward(self, pixels: Tensor) -> list[Tensor]:
        height, width = (side // self.patch_size for side in pixels.shape[2:])
        tokens = self.model(pixels, **self.options)[0][:, 1 : 1 + height * width]
        return [tokens.unflatten(1, (height, width)).permute(0, 3, 1, 2)]
