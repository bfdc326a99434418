"""Import mmdet sooner, for the commands that run a model."""

import gc
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mmdet_omdet.collector import collector_paused
from mmdet_omdet.shipped import is_ready_model


@contextmanager
def quick_imports(is_plain_omdet: Callable[[], bool] = bool) -> Iterator[None]:
    """Surround the imports of a command. A process that has mmdet already is left as it is.

    Args:
        is_plain_omdet: Whether the job is sure to build neither mmdet's GLIP and Grounding DINO
            nor mmengine's Adafactor, for which these import transformers if they find it.
    """
    if 'mmdet' in sys.modules:
        yield
        return
    with collector_paused():
        if hidden := 'transformers' not in sys.modules and is_plain_omdet():
            sys.modules['transformers'] = None  # type: ignore[assignment]
        try:
            yield
        finally:
            if hidden:
                del sys.modules['transformers']
        gc.freeze()  # Modules live to the end, so no collection need walk them.


def keeps_shipped_parts(config: str | None, cfg_options: Sequence[str]) -> bool:
    """Whether neither a config file of the user's nor an option can name a class to build."""
    is_own = config is not None and ('::' in config or Path(config).expanduser().exists())
    return not is_own and not any('type' in option for option in cfg_options)


def holds_omdet(checkpoint: str) -> bool:
    """Whether a checkpoint is of an OmDet, without reading its weights or importing mmdet."""
    from mmdet_omdet.engine.work_dir import model_file
    from mmdet_omdet.storage.loading import load_checkpoint
    from mmdet_omdet.zoo.checkpoint import Checkpoint
    from mmdet_omdet.zoo.hub_names import hub_source

    if is_ready_model(checkpoint):
        return True
    if hub_source(checkpoint) or not (path := Path(model_file(checkpoint)).expanduser()).is_file():
        return False
    stored = Checkpoint.parse(load_checkpoint(path, mmap=True), path)
    return stored is not None and stored.model['type'] == 'OmDet'
