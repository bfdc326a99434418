"""Backbones from timm."""

from typing import Any

from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hub_files import hub_folder, model_files, read_settings
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.normalisation import Normalisation
from mmdet_omdet.zoo.strict_loading import load_strictly, skipping_initialisation

# How to ask for any image size: of a plain vision transformer, and of Swin.
_ANY_SIZE: tuple[dict[str, bool], ...] = (
    {'dynamic_img_size': True, 'dynamic_img_pad': True},
    {'strict_img_size': False},
)


def timm_normalisation(entry: ZooEntry) -> Normalisation:
    config = read_settings(hub_folder(entry) / 'config.json')
    pretrained = config.get('pretrained_cfg', config)
    return Normalisation.from_hub(pretrained['mean'], pretrained['std'])


def load_timm_network(entry: ZooEntry) -> Network:
    settings, weights = model_files(entry, hub_folder(entry))
    config = read_settings(settings)
    if 'architecture' not in config:
        raise UserError(f'{entry.timm} was not saved by timm. Give it as hf instead.')
    state = load_checkpoint(weights)
    with skipping_initialisation():
        model = _create(config)
    # timm's wrappers nest the model, or flatten its sequences: stages.0 becomes stages_0.
    inner = getattr(model, 'model', model)
    names = {name.replace('_', '.'): name for name in inner.state_dict()}
    own = {names[flat]: state[key] for key in state if (flat := key.replace('_', '.')) in names}
    load_strictly(inner, own, weights)
    strides = model.feature_info.reduction()
    return Network(_ChannelsFirst(model), None, timm_normalisation(entry), False, strides)


def _create(config: dict[str, Any]) -> Any:
    import timm

    pretrained = config.get('pretrained_cfg', config)
    name = config['architecture']
    if not timm.is_model(name) or ':' in name:
        raise UserError(f'The installed timm has no architecture {name!r}. Upgrade timm.')
    if pretrained.get('tag') and f'{name}.{pretrained["tag"]}' in timm.list_pretrained(f'{name}.*'):
        name += f'.{pretrained["tag"]}'
    arguments = {**config.get('model_args', {}), 'pretrained': False, 'features_only': True}
    if not pretrained.get('fixed_input_size'):
        return timm.create_model(name, **arguments)
    for any_size in _ANY_SIZE:
        try:
            return timm.create_model(name, **{**arguments, **any_size})
        except TypeError:
            continue
    raise UserError(f'{name} takes images of one size only, so it cannot be ranked.')


class _ChannelsFirst(nn.Module):
    """Swin and its kin give (B, H, W, C)."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.is_channels_last = getattr(model, 'output_fmt', None) == 'NHWC'

    def forward(self, pixels: Tensor) -> list[Tensor]:
        maps = self.model(pixels)
        return [level.permute(0, 3, 1, 2) for level in maps] if self.is_channels_last else maps
