"""Importing this module fills mmdet's registries with the modules of this package."""

from importlib import import_module

from mmdet_omdet.storage.mmengine_loaders import use_safe_loaders

MODULES = (
    'datasets.mixture',
    'datasets.padding',
    'datasets.task_sampler',
    'evaluation.metric',
    'models.backbone',
    'models.detector',
    'models.head',
    'models.mdn_block',
    'models.open.backbone',
    'models.open.head',
    'models.pretrained_pyramid',
    'engine.frozen_pass_hook',
    'engine.loop',
    'engine.optimiser',
    'engine.progress_hook',
    'engine.runner',
)

use_safe_loaders()
for name in MODULES:
    import_module(f'mmdet_omdet.{name}')
