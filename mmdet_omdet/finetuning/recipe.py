"""Which detector, starting weights and optimiser a model of the zoo is fine-tuned with."""

import re
from typing import Any

from mmengine.config import Config

from mmdet_omdet.datasets.own_augmentation import own_augmentation
from mmdet_omdet.finetuning.fitting import fit, has_fixed_classes
from mmdet_omdet.finetuning.hub import is_hub_detector, own_scale, use_hub_detector
from mmdet_omdet.finetuning.target import BriefRun, TrainingData
from mmdet_omdet.shipped import SHIPPED
from mmdet_omdet.storage.plain_config import holders
from mmdet_omdet.zoo.checkpoint import pipeline_of
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_detectors import model_config, stored_detector
from mmdet_omdet.zoo.hf_models import hf_normalisation
from mmdet_omdet.zoo.hub_files import hub_folder, image_settings, read_settings
from mmdet_omdet.zoo.mmdet_detectors import drop_masks
from mmdet_omdet.zoo.mmdet_files import checkpoint_file
from mmdet_omdet.zoo.mmdet_models import DetectorParts, read_detector
from mmdet_omdet.zoo.normalisation import Normalisation
from mmdet_omdet.zoo.timm_models import timm_normalisation

SMALL_IMAGES = 512
USUAL_SCALE = (1333, 800)
PRETRAINED_RATE = 1e-4
# At the usual rate, DINOv2 loses its features and ends far below its frozen self.
DINOV2_RATE = 1e-5
# The highest that mmdet gives Adam for batches of 16 or 32. RTMDet's 4e-3 is for 256 images.
HIGHEST_ADAM_RATE = 2e-4
NARROW, RATE_TIMES_WIDTH = 128, 0.384
# A detector with one of these needs masks, text, or a teacher that knows the classes.
MORE_THAN_BOXES = ('mask_head', 'language_model', 'teacher_config', 'teacher_bbox_head')
DEEP_NECKS = ('FPN', 'FPG', 'NASFPN', 'SSDNeck')


def training_config(entry: ZooEntry, data: TrainingData, brief: BriefRun | None = None) -> Config:
    """A detector stays itself. Any other model gets one standard neck and head."""
    config, keeps_head = _shipped('finetuning'), brief is None or brief.heads == 'kept'
    augmentation: list[dict] = []
    scale: tuple[int, int] | None = data.scale
    if stored := stored_detector(entry):
        config.update(load_from=str(checkpoint_file(entry)), start_classes=())
        augmentation = use_hub_detector(config, stored.model)
    elif entry.checkpoint:
        augmentation = _use_checkpoint(config, read_detector(entry), data, keeps_head)
    elif keeps_head and is_hub_detector(entry):
        augmentation = use_hub_detector(config, model_config(str(entry.hf)))
        scale = scale if brief or max(data.scale) < own_scale(entry) else None
    elif entry.timm:
        _use_standard(config, dict(timm=entry.timm), timm_normalisation(entry), data)
    else:
        _use_standard(config, dict(hf=entry.hf), hf_normalisation(image_settings(entry)), data)
    _use_data(config, data, scale, augmentation if brief is None or brief.tune == 'full' else None)
    if has_fixed_classes(config.model):
        fit(config, data.classes, data.objects)
    if brief:
        config.tune, config.train_dataloader.batch_size = brief.tune, brief.batch_size
        config.train_cfg = dict(type='ScheduleLoop', max_iters=brief.steps, schedule=brief.schedule)
    return config


def config_for_any_data(own: Config, checkpoint: str) -> Config:
    """An mmdet config and its checkpoint as a zoo's are fine-tuned, still without data."""
    config, data = _shipped('finetuning'), TrainingData('', None, (), _test_scale(own), 0)
    parts = read_detector(ZooEntry('start', checkpoint=checkpoint), own)
    _use_data(config, data, data.scale, _use_checkpoint(config, parts, data, True))
    return Config(config.to_dict(), filename=own.filename, cfg_text=' ')


def _shipped(name: str) -> Config:
    config = Config.fromfile(SHIPPED / 'configs' / '_base_' / f'{name}.py').to_dict()
    return Config({key: config[key] for key in config if not key.endswith('_pipeline')})


def _use_data(
    config: Config, data: TrainingData, scale: tuple | None, augmentation: list[dict] | None
) -> None:
    """Images are mirrored unless ``augmentation`` is ``None``."""
    head = config.model.get('roi_head') or {}
    is_fixed = has_fixed_classes(config.model)
    has_tasks = not is_fixed and head and head.get('fusion') != 'shallow'
    task = [dict(type='TaskSampler', max_labels=head.get('max_labels', 80))] if has_tasks else []
    views = [] if augmentation is None else [*augmentation, dict(type='TextSafeFlip', prob=0.5)]
    if augmentation:
        config.custom_hooks = [dict(type='OmDetHook'), dict(type='AugmentationHook')]
    for role in ('train', 'val', 'test'):
        loader, training = config[f'{role}_dataloader'], role == 'train'
        loader.dataset.sources = [dict(path=data.path, images=data.images)]
        loader.dataset.pipeline = [
            dict(type='LoadRecord'),
            *(task if training else []),
            *([dict(type='Resize', scale=scale, keep_ratio=True)] if scale else []),
            *(views if training else []),
            dict(type='PackDetInputs'),
        ]
        if is_fixed and not training:
            loader.batch_size = 1  # Or the padding of a batch would move its detections.


def _use_checkpoint(
    config: Config, parts: DetectorParts, data: TrainingData, keeps_head: bool
) -> list[dict]:
    """Returns the steps of its own augmentation."""
    own, model = {} if parts.config is None else parts.config.to_dict(), parts.model
    imports = (own.get('custom_imports') or {}).get('imports') or []
    config.custom_imports.imports += [imports] if isinstance(imports, str) else imports
    drop_masks(model)

    heads = model | (model.get('roi_head') or {})
    if model.get('type') == 'OmDet':
        config.load_from = str(parts.checkpoint)
        _use_omdet(config, model, _shipped('standard_detector').optim_wrapper)
    elif parts.is_whole and not any(map(heads.get, MORE_THAN_BOXES)):
        config.load_from = str(parts.checkpoint)
        _use_detector(config, model, own)
        _use_optimiser(config, own, getattr(parts.config, 'filename', None) or '')
        if keeps_head:
            config.start_classes = parts.classes
        if keeps_head and own.get('train_dataloader'):
            pipelines = holders(own['train_dataloader'], 'pipeline')
            return own_augmentation([p['pipeline'] for p in pipelines][::-1], max(_test_scale(own)))
    else:
        source = dict(backbone=model['backbone'], neck=model.get('neck'))
        source['checkpoint'] = str(parts.checkpoint)
        _use_standard(config, source, parts.normalisation, data)
    return []


def _test_scale(own: Any) -> tuple[int, int]:
    loader = own.get('test_dataloader') or own.get('val_dataloader')
    steps = holders(pipeline_of(loader['dataset']), 'scale') if loader else ()
    scale = next((step['scale'] for step in steps), USUAL_SCALE)
    return (scale, scale) if isinstance(scale, int) else (max(scale), min(scale))


def _use_detector(config: Config, model: dict[str, Any], own: dict[str, Any]) -> None:
    """Without what belongs to the pipelines and the long schedule that are replaced."""
    preprocessor = dict(model.get('data_preprocessor') or own['data_preprocessor'])
    # YOLOX resizes its batches to its own sizes, and others pad them to theirs.
    preprocessor.pop('batch_augments', None)
    # An hourglass halves its maps seven times, and adds them up again.
    is_hourglass = 'Hourglass' in model['backbone']['type']
    least = 128 if is_hourglass else 32
    preprocessor['pad_size_divisor'] = max(least, preprocessor.get('pad_size_divisor', 1))
    for part in holders(model.get('train_cfg'), 'initial_epoch'):
        part['initial_epoch'] = 0  # TOOD has the stand-in loss of its first epochs behind it.
    necks = (one for one in holders(model.get('neck'), 'norm_cfg') if one.get('type') in DEEP_NECKS)
    if is_hourglass or any('BN' in str(neck['norm_cfg']) for neck in necks):
        # Its coarsest map may be one cell, of which BatchNorm needs more than one image.
        config.train_dataloader.update(batch_sampler=None, drop_last=True)
    config.model = model | dict(data_preprocessor=preprocessor)


def _use_optimiser(config: Config, own: dict[str, Any], file: str) -> None:
    wrapper = own.get('optim_wrapper') or {}
    if 'optimizer' not in wrapper:
        optimiser = dict(type='AdamW', lr=PRETRAINED_RATE, weight_decay=0.05)
        wrapper = dict(optimizer=optimiser, clip_grad=dict(max_norm=10))
    kept = ('optimizer', 'paramwise_cfg', 'clip_grad', 'constructor')
    config.optim_wrapper = dict(type='OptimWrapper') | {k: wrapper[k] for k in kept if k in wrapper}
    optimiser = config.optim_wrapper.optimizer
    if optimiser.type.endswith('SGD'):
        # Many configs inherit the 16, and only their name tells: 8xb32 is 8 GPUs with 32 images.
        named = [int(gpus) * int(size) for gpus, size in re.findall(r'_(\d+)xb(\d+)[-_]', file)]
        stated = (own.get('auto_scale_lr') or {}).get('base_batch_size', 16)
        config.auto_scale_lr = dict(enable=True, base_batch_size=max([stated, *named[-1:]]))
    elif 'Adam' in optimiser.type:
        optimiser.lr = min(optimiser.get('lr', 1e-3), HIGHEST_ADAM_RATE)


def _use_standard(
    config: Config, source: dict[str, Any], normalisation: Normalisation, data: TrainingData
) -> None:
    is_small = max(data.scale) <= SMALL_IMAGES
    standard = _shipped('standard_detector' if is_small else 'standard_detector_wide')
    standard.model.backbone.update(source)
    standard.model.data_preprocessor.update(
        mean=list(normalisation.mean), std=list(normalisation.std), bgr_to_rgb=normalisation.is_rgb
    )
    _use_omdet(config, standard.model, standard.optim_wrapper)


def _use_omdet(config: Config, model: dict[str, Any], wrapper: Any) -> None:
    """Narrow heads bear large orthogonal steps. A pre-trained network always gets plain AdamW."""
    width = model['roi_head'].get('dim', 256)
    rate = RATE_TIMES_WIDTH / width if width <= NARROW else PRETRAINED_RATE
    wrapper.optimizer.update(lr=rate, orthogonal=width <= NARROW)
    wrapper.paramwise_cfg.custom_keys.backbone.lr_mult = _network_rate(model['backbone']) / rate
    config.model, config.optim_wrapper = model, wrapper
    # A borrowed backbone may carry layers that its new head does not use.
    config.find_unused_parameters = model['backbone']['type'] == 'PretrainedPyramid'


def _network_rate(backbone: dict[str, Any]) -> float:
    entry = ZooEntry('backbone', timm=backbone.get('timm'), hf=backbone.get('hf'))
    settings = backbone.get('settings') or {}
    if not settings and (entry.timm or entry.hf):
        settings = read_settings(hub_folder(entry) / 'config.json')
    kind = settings.get('model_type' if entry.hf else 'architecture', '')
    return DINOV2_RATE if 'dinov2' in kind else PRETRAINED_RATE
