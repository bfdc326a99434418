"""Make mmengine's EMAHook work with a model whose labels are part of its state."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mmengine.hooks import EMAHook
from mmengine.runner import Runner
from torch import Tensor

from mmdet_omdet.models.interface import Detector, detector_of
from mmdet_omdet.models.text_encoder import TextEncoder
from mmdet_omdet.models.warm_start import STORED_TEXT


def load_labels(detector: Detector, weights: Mapping[str, Tensor]) -> None:
    """Take only the labels and their features from a model's ``weights``."""
    text = {k.rpartition('.')[2]: v.clone() for k, v in weights.items() if k.endswith(STORED_TEXT)}
    if detector.reads_names:
        detector.text_encoder.load_state_dict(text, strict=False)


def share_labels(runner: Runner) -> None:
    """Give the labels to the averaged copy, which the hook made before the model had them."""
    detector = detector_of(runner.model)
    for hook in _hooks(runner) if detector.reads_names else ():
        average = hook.ema_model
        load_labels(detector_of(average.module), detector.model.state_dict())
        if detector.text_encoder.prompt is not None:
            # A state dict has no prompt, and averaging the frozen rest would round it differently.
            named = average.module.named_parameters()
            average.avg_parameters = {name: p for name, p in named if name.endswith('.prompt')}
            average.update_buffers = False
        elif average.update_buffers:
            state = average.module.state_dict()
            average.avg_parameters = {k: v for k, v in state.items() if not k.endswith(STORED_TEXT)}


def text_encoders(runner: Runner) -> list[TextEncoder]:
    """The model's, and that of its averaged copy."""
    models = [runner.model, *(hook.ema_model.module for hook in _hooks(runner))]
    return [detector_of(model).text_encoder for model in models]


@contextmanager
def averaged(runner: Runner) -> Iterator[None]:
    """In this block the model has its averaged weights, as it has in validation."""
    for hook in _hooks(runner):
        hook._swap_ema_parameters()
    try:
        yield
    finally:
        for hook in reversed(_hooks(runner)):
            hook._swap_ema_parameters()


def _hooks(runner: Runner) -> list[Any]:
    return [hook for hook in runner.hooks if isinstance(hook, EMAHook)]
