"""Backbones from timm."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.building import skipping_initialisation, without_downloads
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hub_files import hub_folder, model_files, read_settings
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.normalisation import Normalisation
from mmdet_omdet.zoo.strict_loading import learnt_names, missing_weights

_SETTINGS = ('architecture', 'tag', 'model_args', 'fixed_input_size')
# How to ask for any image size: of a plain vision transformer, and of Swin.
_ANY_SIZE: tuple[dict[str, bool], ...] = (
    {'dynamic_img_size': True, 'dynamic_img_pad': True},
    {'strict_img_size': False},
)


def timm_files(name: str) -> tuple[dict[str, Any], Path]:
    """The settings and the weights of a timm name, a hub repository or a folder."""
    entry = ZooEntry(name, timm=name)
    file, weights = model_files(entry, hub_folder(entry))
    config = read_settings(file)
    if 'architecture' not in config:
        raise UserError(f'{name} was not saved by timm. In a zoo, give it as hf instead.')
    found = config.get('pretrained_cfg', {}) | config
    return {key: found[key] for key in _SETTINGS if key in found}, weights


def timm_normalisation(entry: ZooEntry) -> Normalisation:
    config = read_settings(hub_folder(entry) / 'config.json')
    pretrained = config.get('pretrained_cfg', config)
    return Normalisation.from_hub(pretrained['mean'], pretrained['std'])


def load_timm_network(entry: ZooEntry, settings: dict[str, Any] | None = None) -> Network:
    weights, normalisation = None, Normalisation()
    if settings is None:
        (settings, weights), normalisation = timm_files(str(entry.timm)), timm_normalisation(entry)
    is_fixed = settings.get('fixed_input_size')
    for any_size in _ANY_SIZE if is_fixed else ({},):
        with suppress(TypeError) if is_fixed else nullcontext(), skipping_initialisation():
            model = feature_model(settings, weights, **any_size)
            strides = model.feature_info.reduction()
            return Network(_ChannelsFirst(model), None, normalisation, False, strides, settings)
    raise UserError(f'{entry.timm} takes images of one size only, so it cannot be ranked.')


def feature_model(settings: dict[str, Any], weights: Path | None, **options: Any) -> Any:
    """A timm model that gives its maps. ``options`` are for ``timm.create_model``."""
    import timm

    name = settings['architecture']
    if not timm.is_model(name) or ':' in name:
        raise UserError(f'The installed timm has no architecture {name!r}. Upgrade timm.')
    tag = settings.get('tag')
    if tag and f'{name}.{tag}' in timm.list_pretrained(f'{name}.*'):
        name += f'.{tag}'
    options = (
        without_downloads(settings.get('model_args') or {}) | options | dict(features_only=True)
    )
    if weights is None:
        return timm.create_model(name, **options | dict(pretrained=False))
    # timm's loader fits weights to the options, but refuses no file and misses no weight.
    stored = {key.replace('_', '.') for key in load_checkpoint(weights, mmap=True)}
    source = dict(file=str(weights), custom_load=False)
    model = timm.create_model(
        name, **options | dict(pretrained=True, pretrained_cfg_overlay=source)
    )
    # timm's wrappers nest the model, or flatten its sequences: stages.0 becomes stages_0.
    needed = learnt_names(getattr(model, 'model', model))
    if missing := [key for key in needed if key.replace('_', '.') not in stored]:
        raise missing_weights(weights, missing)
    return model


class _ChannelsFirst(nn.Module):
    """Swin and its kin give (B, H, W, C)."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.is_channels_last = getattr(model, 'output_fmt', None) == 'NHWC'

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = self.model(pixels)
        return [level.permute(0, 3, 1, 2) for level in maps] if self.is_channels_last else maps
