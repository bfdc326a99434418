"""Checkpoints with made-up weights for real mmdet configs, since the published ones are large."""

import argparse
import re
import zlib
from dataclasses import replace

import torch

from mmdet_omdet.zoo.building import skipping_initialisation
from mmdet_omdet.zoo.entries import read_zoo, select
from mmdet_omdet.zoo.mmdet_models import read_config

FOREIGN = ('soco_r50', 'insloc_r50', 'up_detr_r50', 'detreg_r50')
_FROZEN = re.compile(r'backbone\.(conv1|bn1|layer1)\.')


def zoo_entry(name):
    """An entry of the default zoo."""
    return select(read_zoo(), [name])[0]


def with_checkpoint(entry, folder):
    """``entry``, pointing at a file in ``folder`` with made-up weights in the published layout."""
    path = folder / f'{entry.name}.pth'
    save_as_published(entry.name, made_up_weights(entry), path)
    return replace(entry, checkpoint=str(path))


def build_detector(config):
    """The whole detector of a config, with uninitialised weights."""
    from mmdet.registry import MODELS
    from mmengine import DefaultScope

    with DefaultScope.overwrite_default_scope('mmdet'), skipping_initialisation():
        return MODELS.build(config.model)


def made_up_weights(entry):
    """Seeded values for every weight of the entry's detector, which keep activations in range.

    As in the published files, models that freeze the same ImageNet stem have equal weights there.
    """
    config = read_config(entry)
    backbone = config.model.backbone
    is_frozen = backbone.get('frozen_stages', -1) >= 1 and entry.name not in FOREIGN
    origin = backbone.get('init_cfg', {}).get('checkpoint') if is_frozen else entry.name
    return {
        key: _values(key, weight, f'{origin if _FROZEN.match(key) else entry.name} {key}')
        for key, weight in build_detector(config).state_dict().items()
    }


def _values(key, like, seed):
    generator = torch.Generator().manual_seed(zlib.crc32(seed.encode()))
    if not like.is_floating_point():
        return torch.zeros_like(like)
    if like.dim() < 2:
        values = torch.rand(like.shape, generator=generator)
        if key.endswith(('bias', 'running_mean')):
            return (values - 0.5) / 2
        return (values + 0.5) * (0.2 if 'bn3.weight' in key else 1)
    # Rows are overlapping windows of one short vector, which is all that torch.save stores.
    fan_in, shift = like[0].numel(), 7
    gain = 0.5 if 'conv_offset' in key else 1.2
    values = torch.randn(shift * len(like) + fan_in, generator=generator) * gain / fan_in**0.5
    return values.as_strided(like.shape, (shift, *like[0].contiguous().stride()))


def save_as_published(name, weights, path):
    """Write mmdet-named ``weights`` as the authors of model ``name`` lay out their file."""

    def part(prefix, new_prefix, is_momentum_copy=False):
        found = {key: value for key, value in weights.items() if key.startswith(prefix)}
        return {
            new_prefix + key.removeprefix(prefix): torch.zeros(1) if is_momentum_copy else value
            for key, value in found.items()
        }

    options = argparse.Namespace(lr=0.1, output_dir='out')
    if name == 'soco_r50':
        state = part('backbone.', 'module.encoder.') | part('neck.', 'module.neck.')
        state |= part('backbone.', 'module.encoder_k.', True) | part(
            'neck.', 'module.neck_k.', True
        )
        state |= part('roi_head.', 'module.head.') | part('rpn_head.', 'module.projector.')
        content = {'opt': options, 'model': state, 'epoch': 400}
    elif name == 'insloc_r50':
        state = part('backbone.', 'backbone.') | part('neck.', 'neck.')
        state |= part('backbone.', 'backbone_k.', True) | part('neck.', 'neck_k.', True)
        state |= part('roi_head.', 'roi_head.') | {'queue': torch.ones(4, 4)}
        content = {'state_dict': state, 'meta': {'epoch': 400}}
    elif name in FOREIGN:
        state = part('backbone.', 'backbone.0.body.') | part('encoder.', 'transformer.encoder.')
        state = {key: value for key, value in state.items() if 'num_batches' not in key}
        if name == 'up_detr_r50':
            state |= part('neck.convs.0.conv.', 'input_proj.')
        else:
            for index, layer in enumerate(('convs.0', 'convs.1', 'convs.2', 'extra_convs.0')):
                state |= part(f'neck.{layer}.conv.', f'input_proj.{index}.0.')
                state |= part(f'neck.{layer}.gn.', f'input_proj.{index}.1.')
        content = {'model': state, 'args': options}
    else:
        content = {'state_dict': weights, 'meta': {'config': 'raise SystemExit'}}
    # Files from before torch 1.6 are not zip archives.
    torch.save(content, path, _use_new_zipfile_serialization='rcnn' not in name)
