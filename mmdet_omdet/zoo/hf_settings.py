"""A Hugging Face config.json as plain data, from which a model is built without the hub."""

from pathlib import Path
from typing import Any

from mmdet_omdet.errors import UserError
from mmdet_omdet.zoo.hub_files import read_settings

# Each names code, a kernel or a file that transformers or timm would go and get.
_REFERENCES = (
    *('auto_map', 'custom_pipelines', 'quantization_config', 'fusion_config', 'distributed_config'),
    *('attn_implementation', 'experts_implementation', 'transformers_weights'),
    *('checkpoint_path', 'pretrained_cfg_overlay'),
)
_NEEDLESS = ('id2label', 'label2id', 'dtype', 'torch_dtype', 'name_or_path')


def read_model_settings(file: Path) -> dict[str, Any]:
    """A self-contained config.json. It may give its backbone as another model of the hub."""
    settings = read_settings(file)
    name, options = settings.get('backbone'), settings.get('backbone_kwargs') or {}
    if name and not settings.get('use_timm_backbone', True) and not settings.get('backbone_config'):
        from transformers import PretrainedConfig

        backbone = PretrainedConfig.get_config_dict(name)[0] | options
        if 'out_indices' in options:
            backbone.pop('out_features', None)
        settings |= dict(backbone_config=backbone, backbone_kwargs=None)
    return self_contained(settings)


def allow_any_size(model: Any) -> Any:
    """Lift the one image size for which OmDet-Turbo builds timm's Swin."""
    for part in model.modules():
        if hasattr(part, 'strict_img_size'):
            part.strict_img_size = False
        if hasattr(part, 'dynamic_mask'):
            part.dynamic_mask = True
    return model


def self_contained(settings: Any) -> Any:
    """A copy without references to anything else, and with only the number of its labels."""
    if not isinstance(settings, dict):
        return settings
    kept = {
        key: self_contained(value)
        for key, value in settings.items()
        if not str(key).lstrip('_').startswith(_REFERENCES + _NEEDLESS)
    }
    if settings.get('id2label'):
        kept['num_labels'] = len(settings['id2label'])
    if kept.get('backbone_config'):
        kept['backbone'] = None
    if 'backbone' in kept or 'use_pretrained_backbone' in kept:
        kept['use_pretrained_backbone'] = False
    for name in (kept.get('backbone'), kept.get('architecture')):
        is_on_hub = name == kept.get('backbone') and kept.get('use_timm_backbone') is False
        if isinstance(name, str) and (is_on_hub or {'/', ':'} & set(name)):
            raise UserError(
                f'Its settings refer to another model, {name!r}, which is not fetched. Give a '
                'folder whose config.json has a backbone_config, or names a timm architecture.'
            )
    return kept


def config_of(settings: dict[str, Any]) -> Any:
    """The config object of one of the model types that transformers itself has."""
    import transformers

    settings = self_contained(settings)
    kind = settings.pop('model_type', None)
    if kind not in transformers.CONFIG_MAPPING:
        raise UserError(f'The installed transformers has no model type {kind!r}. Upgrade it.')
    options = settings.get('backbone_kwargs')
    if options and settings.get('backbone') and not transformers.__version__.startswith('4.'):
        # Or it would ask the hub whether timm's name is that of a repository.
        timm_backbone = dict(model_type='timm_backbone', backbone=settings.pop('backbone'))
        settings.update(backbone_config=options | timm_backbone, backbone_kwargs=None)
    return transformers.CONFIG_MAPPING[kind](**settings)
