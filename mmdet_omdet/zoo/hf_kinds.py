"""What a Hugging Face model can be used as, judged by its config.json alone."""

from collections.abc import Mapping
from typing import Any

from mmdet_omdet.errors import UserError

# Detectors that are told in words what to find.
WORD_DETECTORS = ('owlvit', 'owlv2', 'omdet-turbo', 'grounding-dino', 'mm-grounding-dino')
# Models whose one map is a sequence of patch tokens, after a class token.
PATCH_MODELS = ('yolos', 'owlvit', 'owlv2', 'vit')
# AutoModelForObjectDetection loads these too, but they outline text and predict no boxes.
_TEXT_OUTLINERS = 'pp_ocr'


def detector_class(kind: str) -> Any:
    """transformers' class for a model type that ``is_detector``."""
    import transformers

    config = transformers.CONFIG_MAPPING[kind]
    if kind in WORD_DETECTORS:
        return transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING[config]
    return transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING[config]


def is_detector(settings: Mapping[str, Any]) -> bool:
    """Whether the weights are those of a whole detector, with a head that gives boxes."""
    kind, classes = str(settings.get('model_type')), settings.get('architectures')
    has_head = not classes or any(str(name).endswith('ForObjectDetection') for name in classes)
    return has_head and _has_detector(kind)


def require_detector(settings: Mapping[str, Any]) -> None:
    kind = _known_type(settings)
    if not is_detector(settings):
        name = (settings.get('architectures') or [kind])[0]
        raise UserError(
            f'This model is a {name}, which detects no boxes. Give an OWL, an OmDet-Turbo, a '
            'Grounding DINO, or a model that AutoModelForObjectDetection loads.'
        )


def require_rankable(settings: Mapping[str, Any]) -> None:
    from transformers.models.auto.modeling_auto import MODEL_FOR_BACKBONE_MAPPING_NAMES

    kind = _known_type(settings)
    if not (kind in (*PATCH_MODELS, *MODEL_FOR_BACKBONE_MAPPING_NAMES) or _has_detector(kind)):
        raise unrankable(kind)


def unrankable(kind: str) -> UserError:
    return UserError(
        f'Models of type {kind} cannot be ranked. Give a detector, a ViT, or a model that '
        'AutoBackbone loads.'
    )


def size_step(config: Any) -> int:
    """The sides of a model's images are multiples of this: a window of patches, or a stride."""
    vision = getattr(config, 'vision_config', None) or getattr(config, 'backbone_config', None)
    if windows := getattr(vision, 'num_windows_side', None) or getattr(vision, 'num_windows', None):
        return vision.patch_size * windows  # type: ignore[union-attr]
    return config.vision_config.patch_size if config.model_type in ('owlvit', 'owlv2') else 32


def _has_detector(kind: str) -> bool:
    from transformers.models.auto.modeling_auto import MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES

    is_listed = kind in (*WORD_DETECTORS, *MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES)
    return is_listed and not kind.startswith(_TEXT_OUTLINERS)


def _known_type(settings: Mapping[str, Any]) -> str:
    import transformers

    kind = settings.get('model_type')
    if not isinstance(kind, str):
        raise UserError('Its config.json names no model_type. Give a model of transformers.')
    if kind not in transformers.CONFIG_MAPPING:
        raise UserError(
            f'The installed transformers has no model type {kind!r}. Upgrade it; code that comes '
            'with a model is never run.'
        )
    return kind
