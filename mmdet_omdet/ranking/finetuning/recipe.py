"""Which detector, starting weights and optimiser a model of the zoo is fine-tuned with."""

from dataclasses import dataclass, field
from typing import Any

from mmdet_omdet.ranking.extraction.hf_models import hf_normalisation
from mmdet_omdet.ranking.extraction.mmdet_models import DetectorParts, read_config, read_detector
from mmdet_omdet.ranking.extraction.normalisation import Normalisation
from mmdet_omdet.ranking.extraction.timm_models import timm_normalisation
from mmdet_omdet.ranking.zoo import ZooEntry

STANDARD_HEAD = 'mmdet::_base_/models/faster-rcnn_r50_fpn.py'
# Detectors that train on boxes alone once their mask branch is taken away.
MASK_OPTIONAL = ('MaskRCNN', 'CascadeRCNN', 'QueryInst')
MASK_BRANCH = ('mask_head', 'mask_roi_extractor')


def _standard_optimiser() -> dict[str, Any]:
    return dict(
        optimizer=dict(type='AdamW', lr=1e-4, weight_decay=0.05), clip_grad=dict(max_norm=10)
    )


@dataclass
class Recipe:
    """Parts of an mmdet config, as plain data.

    Attributes:
        sgd_batch_size: The batch that SGD's learning rate is meant for; None for other optimisers.
        imports: The modules that the model's own config imports.
    """

    model: dict[str, Any]
    load_from: str | None = None
    optim_wrapper: dict[str, Any] = field(default_factory=_standard_optimiser)
    sgd_batch_size: int | None = None
    imports: list[str] = field(default_factory=list)


def recipe_for(entry: ZooEntry, class_count: int) -> Recipe:
    """An mmdet detector keeps its own config. Any other model goes into a Faster R-CNN."""
    if entry.timm:
        recipe = _standard(dict(timm=entry.timm), timm_normalisation(entry))
    elif entry.hf:
        recipe = _standard(dict(hf=entry.hf), hf_normalisation(entry))
    else:
        recipe = _from_checkpoint(read_detector(entry))
    for name, part in recipe.model.items():
        if name not in ('backbone', 'rpn_head'):
            _replace(part, 'num_classes', class_count)
    return recipe


def _from_checkpoint(parts: DetectorParts) -> Recipe:
    config = {'model': dict(parts.model)} if parts.config is None else parts.config.to_dict()
    model = config['model']
    for part in filter(None, (model, model['backbone'], model.get('neck'))):
        _forget_starting_weights(part)
    if model.get('type', '').rpartition('.')[2] in MASK_OPTIONAL:
        for name in MASK_BRANCH:
            _replace(model, name, None)

    heads = {**model, **(model.get('roi_head') or {})}
    if parts.is_whole and not (heads.get('mask_head') or heads.get('language_model')):
        recipe = _own(config, str(parts.checkpoint))
    else:
        source = dict(backbone=model['backbone'], neck=model.get('neck'))
        recipe = _standard({**source, 'checkpoint': str(parts.checkpoint)}, parts.normalisation)
    imports = (config.get('custom_imports') or {}).get('imports') or []
    recipe.imports = [imports] if isinstance(imports, str) else list(imports)
    return recipe


def _own(config: dict[str, Any], checkpoint: str) -> Recipe:
    model = config['model']
    preprocessor = model.get('data_preprocessor') or config['data_preprocessor']
    # Some configs pad in their pipeline, which is replaced.
    divisor = max(32, preprocessor.get('pad_size_divisor', 1))
    model['data_preprocessor'] = {**preprocessor, 'pad_size_divisor': divisor}
    recipe = Recipe(model, checkpoint)
    if 'optimizer' in (wrapper := config.get('optim_wrapper') or {}):
        kept = ('optimizer', 'paramwise_cfg', 'clip_grad', 'constructor')
        recipe.optim_wrapper = {name: wrapper[name] for name in kept if name in wrapper}
        if wrapper['optimizer']['type'].endswith('SGD'):
            recipe.sgd_batch_size = (config.get('auto_scale_lr') or {}).get('base_batch_size', 16)
    return recipe


def _standard(source: dict[str, Any], normalisation: Normalisation) -> Recipe:
    model = read_config(ZooEntry('standard', config=STANDARD_HEAD)).to_dict()['model']
    model.update(backbone=dict(type='PretrainedPyramid', **source), neck=None)
    model['data_preprocessor'].update(
        mean=list(normalisation.mean), std=list(normalisation.std), bgr_to_rgb=normalisation.is_rgb
    )
    return Recipe(model)


def _forget_starting_weights(part: Any) -> None:
    """The checkpoint replaces the ImageNet weights that the config would download."""
    for module in part if isinstance(part, list) else [part]:
        if isinstance(start := module.get('init_cfg'), dict) and start.get('type') == 'Pretrained':
            module['init_cfg'] = None
        if module.get('pretrained'):
            module['pretrained'] = False if module['pretrained'] is True else None


def _replace(config: Any, name: str, value: Any) -> None:
    """At any depth: a cascade has a list of heads."""
    if isinstance(config, dict):
        if name in config:
            config[name] = value
        config = list(config.values())
    for part in config if isinstance(config, list | tuple) else ():
        _replace(part, name, value)
