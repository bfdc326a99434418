"""Importing this module fills mmdet's registries with the modules of this package."""

from importlib import import_module

from mmdet_omdet.storage.mmengine_loaders import use_safe_loaders

MODULES = (
    'datasets.mixture',
    'datasets.own_augmentation',
    'datasets.padding',
    'datasets.task_sampler',
    'evaluation.metric',
    'models.backbone',
    'models.detector',
    'models.head',
    'models.hub.fixed',
    'models.hub.words',
    'models.mdn_block',
    'models.open.backbone',
    'models.open.head',
    'models.pretrained_pyramid',
    'engine.augmentation_hook',
    'engine.frozen_pass_hook',
    'engine.loop',
    'engine.optimiser',
    'engine.progress_hook',
    'engine.runner',
)

use_safe_loaders()
for name in MODULES:
    import_module(f'mmdet_omdet.{name}')
