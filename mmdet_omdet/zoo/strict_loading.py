"""Fill a module from a checkpoint, so that no layer is left random."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mmdet_omdet.errors import UserError

_INITIALISERS = {'uniform_', 'normal_', 'kaiming_uniform_', 'kaiming_normal_', 'erfinv_'}
_REMEDY = 'Check that the config is the one it was trained with.'


class skipping_initialisation(TorchFunctionMode):
    """Leave new parameters as they are: drawing them takes longer than loading the real ones."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if getattr(function, '__name__', '') in _INITIALISERS:
            tensor = args[0] if args else kwargs['tensor']
            if isinstance(tensor, nn.Parameter):
                return tensor
        return function(*args, **kwargs)


def load_strictly(module: nn.Module, state: Mapping[str, Tensor], source: Path) -> None:
    """Load ``state``, or raise ``UserError`` if a weight is missing, misshapen or left over."""
    own = module.state_dict()
    learnt = {key for key in own if key.endswith(('running_mean', 'running_var'))}
    learnt.update(name for name, _ in module.named_parameters())
    if missing := [key for key in own if key in learnt or _is_affine(key) if key not in state]:
        raise missing_weights(source, missing)
    for key, weight in own.items():
        if key in state and state[key].shape != weight.shape and weight.dim():
            raise UserError(
                f'{source} has {key} of shape {tuple(state[key].shape)}, where the model needs '
                f'{tuple(weight.shape)}. {_REMEDY}'
            )
    # A ResNet-101 holds every weight of a ResNet-50, and is not one.
    if extra := [key for key in state if _is_affine(key) and key not in own]:
        raise UserError(f'{source} has weights that the model lacks: {_some(extra)}. {_REMEDY}')
    module.load_state_dict(state, strict=False)


def missing_weights(source: Path, keys: Sequence[str]) -> UserError:
    return UserError(f'{source} lacks weights that the model needs: {_some(keys)}. {_REMEDY}')


def _is_affine(key: str) -> bool:
    return key.endswith(('.weight', '.bias'))


def _some(keys: Sequence[str]) -> str:
    return ', '.join(keys[:3]) + (f' and {len(keys) - 3} more' if len(keys) > 3 else '')
