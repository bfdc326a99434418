"""Fill a module from a checkpoint, so that no layer is left random."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import Tensor, nn

from mmdet_omdet.errors import UserError

_REMEDY = 'Check that the config is the one it was trained with.'


def load_strictly(module: nn.Module, state: Mapping[str, Tensor], source: Path) -> None:
    """Load ``state``, or raise ``UserError`` if a weight is missing, misshapen or left over."""
    own = module.state_dict()
    if missing := [key for key in learnt_names(module) if key not in state]:
        raise missing_weights(source, missing)
    for key, weight in own.items():
        if key in state and state[key].shape != weight.shape and weight.dim():
            raise UserError(
                f'{source} has {key} of shape {tuple(state[key].shape)}, where the model needs '
                f'{tuple(weight.shape)}. {_REMEDY}'
            )
    # A ResNet-101 holds every weight of a ResNet-50, and is not one.
    if extra := [key for key in state if key.endswith(('.weight', '.bias')) and key not in own]:
        raise UserError(f'{source} has weights that the model lacks: {_some(extra)}. {_REMEDY}')
    module.load_state_dict(state, strict=False)


def learnt_names(module: nn.Module) -> list[str]:
    """The entries of the state dict that cannot be computed, so that a file must hold them."""
    parameters = dict(module.named_parameters())
    endings = ('running_mean', 'running_var', '.weight', '.bias')
    return [key for key in module.state_dict() if key in parameters or key.endswith(endings)]


def missing_weights(source: object, keys: Sequence[str]) -> UserError:
    return UserError(f'{source} lacks weights that the model needs: {_some(keys)}. {_REMEDY}')


def _some(keys: Sequence[str]) -> str:
    return ', '.join(keys[:3]) + (f' and {len(keys) - 3} more' if len(keys) > 3 else '')
