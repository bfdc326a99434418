"""Store a transformers model's weights as ``save_pretrained`` does.

Its parameters change their names between releases, and only the saved form is kept readable.
"""

import tempfile
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from mmdet_omdet.zoo.building import quietly, skipping_initialisation
from mmdet_omdet.zoo.strict_loading import missing_weights

# transformers adds these to a backbone, or keeps them in a model, and they change no feature.
_UNUSED = ('hidden_states_norms.', 'pooler.', 'num_batches_tracked')


def from_pretrained(
    kind: Any, config: Any, weights: Mapping[str, Tensor], source: object, part: str = ''
) -> Any:
    """A float32 model of the class ``kind``, with every weight whose name starts with ``part``."""
    state = {k: own.float() if own.is_floating_point() else own for k, own in weights.items()}
    with without_bars():
        model, report = kind.from_pretrained(
            None, config=config, state_dict=state, output_loading_info=True
        )
    needed = (key for key in report['missing_keys'] if key.startswith(part))
    if missing := sorted(key for key in needed if not any(word in key for word in _UNUSED)):
        raise missing_weights(source, missing)
    return model


class SavedForm:
    """Converts the weights of ``wrapper.model``, which is ``whole`` or a part of it.

    In a file they lie under ``saved`` in place of ``model``. The wrapper then loads either form.
    """

    def __init__(self, whole: Any, wrapper: Any) -> None:
        self.kind, self.config = type(whole), whole.config
        path = next(name for name, module in whole.named_modules() if module is wrapper.model)
        self.part, self.names = path and f'{path}.', set(wrapper.model.state_dict())
        wrapper.saved_form = self
        wrapper._register_load_state_dict_pre_hook(self.restore)

    def save(self, state: MutableMapping[str, Tensor], prefix: str) -> None:
        """Convert the wrapper's entries of ``state``, which start with ``prefix``."""
        own = {self.part + name: state.pop(f'{prefix}model.{name}').clone() for name in self.names}
        with quietly(), without_bars(), tempfile.TemporaryDirectory() as folder:
            with skipping_initialisation():
                whole = self.kind(self.config)
            whole.save_pretrained(folder, state_dict=own)
            for file in Path(folder).glob('*.safetensors'):
                saved = safetensors.torch.load(file.read_bytes())
                state.update({f'{prefix}saved.{name}': saved[name] for name in sorted(saved)})

    def restore(self, state: MutableMapping[str, Tensor], prefix: str, *_: Any) -> None:
        """The inverse of ``save``. It also takes the parameter names of an earlier release."""
        keys = [key for key in state if key.startswith((f'{prefix}saved.', f'{prefix}model.'))]
        if not keys or set(keys) >= {f'{prefix}model.{name}' for name in self.names}:
            return
        weights = {}
        for key in keys:
            form, name = key.removeprefix(prefix).split('.', 1)
            weights[name if form == 'saved' else self.part + name] = state.pop(key)
        with quietly(), skipping_initialisation():
            whole = from_pretrained(self.kind, self.config, weights, 'The checkpoint', self.part)
        state.update(whole.get_submodule(self.part[:-1]).state_dict(prefix=f'{prefix}model.'))


def to_saved_names(model: nn.Module, state: MutableMapping[str, Tensor]) -> None:
    """Change ``model``'s state dict to what a file should hold."""
    for prefix, form in _forms(model):
        form.save(state, prefix)


def with_own_names(model: nn.Module, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A file's weights under the names that ``model``'s parameters have."""
    state = dict(state)
    for prefix, form in _forms(model):
        form.restore(state, prefix)
    return state


def _forms(model: nn.Module) -> list[tuple[str, Any]]:
    modules = model.named_modules()
    return [(f'{name}.', part.saved_form) for name, part in modules if 'saved_form' in vars(part)]


@contextmanager
def without_bars() -> Iterator[None]:
    from transformers.utils import logging

    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if had_bars:
            logging.enable_progress_bar()
