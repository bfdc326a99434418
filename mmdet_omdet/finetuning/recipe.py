"""Which detector, starting weights and optimiser a model of the zoo is fine-tuned with."""

from dataclasses import dataclass, field
from typing import Any

from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_models import hf_normalisation
from mmdet_omdet.zoo.hub_files import hub_folder, read_settings
from mmdet_omdet.zoo.mmdet_models import DetectorParts, read_detector
from mmdet_omdet.zoo.normalisation import Normalisation
from mmdet_omdet.zoo.timm_models import timm_normalisation

STRIDES, WIDTH = (8, 16, 32), 128
SMALL_IMAGES = 512
PRETRAINED_RATE = 1e-4
# At the usual rate, DINOv2 loses its features and ends far below its frozen self.
DINOV2_RATE = 1e-5
RATE_TIMES_WIDTH = 0.384
# Detectors that train on boxes alone once their mask branch is taken away.
MASK_OPTIONAL = ('MaskRCNN', 'CascadeRCNN', 'QueryInst')
MASK_BRANCH = ('mask_head', 'mask_roi_extractor')


def _standard_optimiser() -> dict[str, Any]:
    return dict(
        optimizer=dict(type='AdamW', lr=PRETRAINED_RATE, weight_decay=0.05),
        clip_grad=dict(max_norm=10),
    )


@dataclass
class Recipe:
    """Parts of an mmdet config, as plain data.

    Attributes:
        sgd_batch_size: The batch that SGD's learning rate is meant for; None for other optimisers.
        imports: The modules that the model's own config imports.
        task_steps: What the training pipeline needs to give each image its task.
    """

    model: dict[str, Any]
    load_from: str | None = None
    optim_wrapper: dict[str, Any] = field(default_factory=_standard_optimiser)
    sgd_batch_size: int | None = None
    imports: list[str] = field(default_factory=list)
    task_steps: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_omdet(self) -> bool:
        return self.model['type'] == 'OmDet'


def recipe_for(entry: ZooEntry, class_count: int, longest_side: int) -> Recipe:
    """An mmdet detector keeps its own config. Any other model gets one standard neck and head."""
    if entry.timm:
        recipe = _standard(dict(timm=entry.timm), timm_normalisation(entry), longest_side)
    elif entry.hf:
        recipe = _standard(dict(hf=entry.hf), hf_normalisation(entry), longest_side)
    else:
        recipe = _from_checkpoint(read_detector(entry), longest_side)
    for name, part in recipe.model.items():
        if name not in ('backbone', 'rpn_head'):
            _replace(part, 'num_classes', class_count)
    return recipe


def _from_checkpoint(parts: DetectorParts, longest_side: int) -> Recipe:
    config = {} if parts.config is None else parts.config.to_dict()
    model = config['model'] = parts.model
    if model.get('type', '').rpartition('.')[2] in MASK_OPTIONAL:
        for name in MASK_BRANCH:
            _replace(model, name, None)

    heads = {**model, **(model.get('roi_head') or {})}
    if model.get('type') == 'OmDet':
        recipe = _omdet(model, str(parts.checkpoint))
    elif parts.is_whole and not (heads.get('mask_head') or heads.get('language_model')):
        recipe = _own(config, str(parts.checkpoint))
    else:
        source = dict(backbone=model['backbone'], neck=model.get('neck'))
        recipe = _standard(
            {**source, 'checkpoint': str(parts.checkpoint)}, parts.normalisation, longest_side
        )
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


def _standard(source: dict[str, Any], normalisation: Normalisation, longest_side: int) -> Recipe:
    """The head of omdet_nano, which learns in a few hundred steps, without its language."""
    preprocessor = dict(
        type='DetDataPreprocessor',
        mean=list(normalisation.mean),
        std=list(normalisation.std),
        bgr_to_rgb=normalisation.is_rgb,
        pad_size_divisor=32,
        non_blocking=True,
    )
    width, blocks, queries = (64, 1, 64) if longest_side <= SMALL_IMAGES else (WIDTH, 2, 300)
    head = dict(
        type='OmDetHead',
        dim=width,
        num_blocks=blocks,
        strides=STRIDES,
        fusion='shallow',
        text_encoder=dict(tower=None, tower_dim=width, num_heads=4),
        block=dict(
            num_heads=4,
            feedforward_channels=4 * width,
            dynamic_channels=16,
            roi_size=5,
            num_reg_fcs=1,
        ),
        dense_proposals=dict(num_queries=queries),
        loss=dict(quality=True),
    )
    pyramid = dict(strides=STRIDES, width=width, extra_levels=0, groups=8)
    pyramid |= dict(deepest=True, standardise=True, aligned=True)
    model = dict(
        type='OmDet',
        data_preprocessor=preprocessor,
        backbone=dict(type='PretrainedPyramid', **source, **pyramid),
        roi_head=head,
        test_cfg=dict(rcnn=dict(max_per_img=max(queries, 100), nms_threshold=0.7)),
    )
    return _omdet(model, None)


def _omdet(model: dict[str, Any], checkpoint: str | None) -> Recipe:
    """Narrow heads bear large orthogonal steps. A pre-trained network always gets plain AdamW."""
    head = model['roi_head']
    is_narrow = head.get('dim', 256) <= WIDTH
    rate = RATE_TIMES_WIDTH / head['dim'] if is_narrow else PRETRAINED_RATE
    exceptions = {
        'backbone': dict(lr_mult=_network_rate(model['backbone']) / rate, orthogonal=False),
        'backbone.fpn': dict(lr_mult=1.0),
        'prompt': dict(orthogonal=False),
    }
    optimiser = dict(lr=rate, betas=(0.9, 0.98), weight_decay=1e-4, fused=True)
    optim_wrapper = dict(
        optimizer=dict(type='MuonAdamW', orthogonal=is_narrow, **optimiser),
        paramwise_cfg=dict(custom_keys=exceptions),
        clip_grad=dict(max_norm=1),
    )
    recipe = Recipe(model, checkpoint, optim_wrapper)
    if head.get('fusion') != 'shallow':
        recipe.task_steps = [dict(type='TaskSampler', max_labels=head.get('max_labels', 80))]
    return recipe


def _network_rate(backbone: dict[str, Any]) -> float:
    entry = ZooEntry('backbone', timm=backbone.get('timm'), hf=backbone.get('hf'))
    settings = read_settings(hub_folder(entry) / 'config.json') if entry.timm or entry.hf else {}
    kind = settings.get('model_type' if entry.hf else 'architecture', '')
    return DINOV2_RATE if 'dinov2' in kind else PRETRAINED_RATE


def _replace(config: Any, name: str, value: Any) -> None:
    """At any depth: a cascade has a list of heads."""
    if isinstance(config, dict):
        if name in config:
            config[name] = value
        config = list(config.values())
    for part in config if isinstance(config, list | tuple) else ():
        _replace(part, name, value)
