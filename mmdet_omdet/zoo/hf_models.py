"""Detectors and backbones from Hugging Face transformers."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.early_exit import EarlyExit
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_kinds import PATCH_MODELS, detector_class, unrankable
from mmdet_omdet.zoo.hf_pyramids import PYRAMIDS
from mmdet_omdet.zoo.hf_settings import allow_any_size, config_of, read_model_settings
from mmdet_omdet.zoo.hf_weights import SavedForm, from_pretrained
from mmdet_omdet.zoo.hub_files import hub_folder, image_settings, model_files
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.normalisation import Normalisation

# The layers that make a DETR's pyramid, in RT-DETR, DETR and Deformable DETR.
_PROJECTIONS = ('decoder_input_proj', 'input_projection', 'input_proj')


def hf_normalisation(settings: Mapping[str, Any]) -> Normalisation:
    """From the settings of an image processor."""
    scale = 1 / settings.get('rescale_factor', 1 / 255) if settings.get('do_rescale', True) else 1
    if not settings.get('do_normalize', True):
        return Normalisation.from_hub([0], [1], scale)
    return Normalisation.from_hub(settings['image_mean'], settings['image_std'], scale)


def load_hf_network(entry: ZooEntry, settings: dict[str, Any] | None = None) -> Network:
    if settings is not None:
        return hf_network(settings, Normalisation())
    file, *_, weights = model_files(entry, hub_folder(entry))
    normalisation = hf_normalisation(image_settings(entry))
    state = load_checkpoint(weights, mmap=True)
    return hf_network(read_model_settings(file), normalisation, state, weights)


def hf_network(
    settings: dict[str, Any],
    normalisation: Normalisation,
    weights: Mapping[str, Tensor] | None = None,
    source: object = None,
) -> Network:
    """The part of a model that gives maps, with the ``weights`` that ``source`` holds, if any."""
    import transformers

    config = config_of(settings)

    def load(kind: Any) -> Any:
        if weights is None:
            return kind._from_config(config)
        return from_pretrained(kind, config, weights, source)

    wrapper: Any
    if config.model_type in PATCH_MODELS:
        whole = load(transformers.MODEL_MAPPING[type(config)])
        wrapper = _PatchTokens(getattr(whole, 'vision_model', whole))
    elif config.model_type in PYRAMIDS:
        whole = allow_any_size(load(detector_class(config.model_type)))
        wrapper = PYRAMIDS[config.model_type](whole)
    elif type(config) in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
        whole = load(detector_class(config.model_type))
        base = getattr(whole, 'model', whole.base_model)  # In 4.51, RT-DETR's base is itself.
        wrapper = EarlyExit(base, _projections(base))
    elif type(config) in transformers.MODEL_FOR_BACKBONE_MAPPING:
        config.out_features = list(config.stage_names[1:])
        wrapper = _FeatureMaps(whole := load(transformers.MODEL_FOR_BACKBONE_MAPPING[type(config)]))
    else:
        raise unrankable(config.model_type)
    SavedForm(whole, wrapper)
    is_pyramid = not isinstance(wrapper, _PatchTokens | _FeatureMaps)
    strides = getattr(wrapper, 'strides', None)
    return Network(wrapper, None, normalisation, is_pyramid, strides, settings)


def _projections(model: Any) -> list[nn.Module]:
    for name in _PROJECTIONS:
        if (layers := getattr(model, name, None)) is not None:
            return list(layers) if isinstance(layers, nn.ModuleList) else [layers]
    raise unrankable(model.config.model_type)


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
        self.strides = [self.patch_size]
        # YOLOS always fits its position embeddings to the image.
        is_yolos = model.config.model_type == 'yolos'
        self.options = {} if is_yolos else {'interpolate_pos_encoding': True}

    def forward(self, pixels: Tensor) -> list[Tensor]:
        height, width = (side // self.patch_size for side in pixels.shape[2:])
        tokens = self.model(pixels, **self.options)[0][:, 1 : 1 + height * width]
        return [tokens.unflatten(1, (height, width)).permute(0, 3, 1, 2)]
