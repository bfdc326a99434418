"""Backbones whose network comes from the zoo, and the one that wraps any timm model."""

from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmdet_omdet.errors import UserError
from mmdet_omdet.zoo.timm_models import feature_model, timm_files


class ZooBackbone(nn.Module):
    """What tuning and saving must know of a backbone that another library builds."""

    @property
    def borrowed(self) -> nn.Module:
        """All of it but a new neck of its own, which is trained with the head."""
        return self

    def stored_config(self, config: dict[str, Any]) -> dict[str, Any]:
        """The ``config`` that built it, changed so that building it again needs no other file."""
        raise NotImplementedError


@MODELS.register_module()
class TimmBackbone(ZooBackbone):
    """The feature maps of a timm model.

    Args:
        name: A timm model name, such as 'convnext_tiny.fb_in22k', or as in a zoo file.
        out_indices: Which of its maps to give; -1 is the coarsest. Later layers are not built.
        pretrained: Load its weights from the hub.
        frozen: Names of child modules that are not trained, such as ('conv1', 'bn1').
        norm_eval: Keep BatchNorm's statistics, which detection batches are too small to estimate.
        norm_outputs: End each map with a LayerNorm, as ConvNeXt and Swin need.
        with_cp: Recompute activations in the backward pass, to save memory.
        options: Further arguments of ``timm.create_model``.
    """

    def __init__(
        self,
        name: str,
        out_indices: Sequence[int] = (-4, -3, -2, -1),
        pretrained: bool = True,
        frozen: Sequence[str] = (),
        norm_eval: bool = True,
        norm_outputs: bool = False,
        with_cp: bool = False,
        options: dict | None = None,
    ) -> None:
        super().__init__()
        options = dict(options or {}, out_indices=tuple(out_indices))
        self.body, self.settings = _create(name, pretrained, options)
        self.channels = self.body.feature_info.channels()
        self.strides = tuple(self.body.feature_info.reduction())
        self.norm_eval = norm_eval
        self.channels_last = getattr(self.body, 'output_fmt', None) == 'NHWC'
        self.norms = nn.ModuleList(map(nn.LayerNorm, self.channels if norm_outputs else ()))
        if with_cp:
            self.body.set_grad_checkpointing()
        children = dict(self.body.named_children())
        if unknown := set(frozen) - set(children):
            raise UserError(
                f'{name} has no {sorted(unknown)} to freeze. Set model.backbone.frozen to some '
                f'of {list(children)}.'
            )
        for child in frozen:
            children[child].requires_grad_(False)

    def stored_config(self, config: dict[str, Any]) -> dict[str, Any]:
        name = '.'.join(filter(None, map(self.settings.get, ('architecture', 'tag'))))
        options = (self.settings.get('model_args') or {}) | (config.get('options') or {})
        return config | dict(name=name, options=options or None)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        """(B, C, H, W) maps, finest first."""
        maps = self.body(images)
        if not self.channels_last:
            maps = [level.permute(0, 2, 3, 1) for level in maps]
        if self.norms:
            maps = [norm(level) for norm, level in zip(self.norms, maps, strict=True)]
        return tuple(level.permute(0, 3, 1, 2) for level in maps)

    def train(self, mode: bool = True) -> 'TimmBackbone':
        """Switch modes, leaving BatchNorm in evaluation mode if ``norm_eval``."""
        super().train(mode)
        for module in self.modules():
            if self.norm_eval and isinstance(module, _BatchNorm):
                module.eval()
        return self


def _create(name: str, pretrained: bool, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    try:
        architecture, _, tag = name.partition('.')
        settings, weights = dict(architecture=architecture, tag=tag), None
        if pretrained or '/' in name:
            settings, weights = timm_files(name)
        return feature_model(settings, weights if pretrained else None, **options), settings
    except ImportError as error:
        raise UserError(f'The backbone {name} needs timm: install the "hub" extra.') from error
    except (UserError, OSError, RuntimeError) as error:
        raise UserError(f'Cannot load the backbone {name!r}. {error}') from error
