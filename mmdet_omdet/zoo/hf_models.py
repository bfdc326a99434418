"""Detectors and backbones from Hugging Face transformers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.early_exit import EarlyExit
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hub_files import hub_folder, model_files, read_settings
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.normalisation import Normalisation
from mmdet_omdet.zoo.strict_loading import missing_weights

# The layers that make a DETR's pyramid, in RT-DETR, DETR and Deformable DETR.
_PROJECTIONS = ('decoder_input_proj', 'input_projection', 'input_proj')
# Models whose one map is a sequence of patch tokens, after a class token.
_PATCH_MODELS = ('yolos', 'owlvit', 'owlv2', 'vit')
# transformers adds these to a backbone, or keeps them in a model, and they change no feature.
_UNUSED = ('hidden_states_norms.', 'pooler.', 'num_batches_tracked')


def hf_normalisation(entry: ZooEntry) -> Normalisation:
    settings = read_settings(hub_folder(entry) / 'preprocessor_config.json')
    scale = 1 / settings.get('rescale_factor', 1 / 255) if settings.get('do_rescale', True) else 1
    if not settings.get('do_normalize', True):
        return Normalisation.from_hub([0], [1], scale)
    return Normalisation.from_hub(settings['image_mean'], settings['image_std'], scale)


def load_hf_network(entry: ZooEntry) -> Network:
    import transformers

    folder = hub_folder(entry)
    weights = model_files(entry, folder)[-1]
    load_checkpoint(weights, mmap=True)  # For its refusals, which transformers would not make.
    config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if hasattr(config, 'use_pretrained_backbone'):
        config.use_pretrained_backbone = False
    normalisation = hf_normalisation(entry)

    if config.model_type in _PATCH_MODELS:
        model = _load(transformers.AutoModel, weights, config)
        tokens = _PatchTokens(getattr(model, 'vision_model', model))
        return Network(tokens, None, normalisation, False, [tokens.patch_size])
    if type(config) in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING:
        model = _load(transformers.AutoModelForObjectDetection, weights, config).base_model
        return Network(EarlyExit(model, _projections(model)), None, normalisation, True)
    if type(config) in transformers.MODEL_FOR_BACKBONE_MAPPING:
        config.out_features = list(config.stage_names[1:])
        # AutoBackbone would first ask the hub about the path.
        model = _load(transformers.MODEL_FOR_BACKBONE_MAPPING[type(config)], weights, config)
        return Network(_FeatureMaps(model), None, normalisation, False)
    raise _unsupported(config)


def _load(model_class: Any, weights: Path, config: Any) -> Any:
    with _without_bars():
        model, report = model_class.from_pretrained(
            weights.parent, config=config, output_loading_info=True
        )
    missing = [key for key in report['missing_keys'] if not any(part in key for part in _UNUSED)]
    if missing:
        raise missing_weights(weights, sorted(missing))
    return model.float()


@contextmanager
def _without_bars() -> Iterator[None]:
    from transformers.utils import logging

    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if had_bars:
            logging.enable_progress_bar()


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
