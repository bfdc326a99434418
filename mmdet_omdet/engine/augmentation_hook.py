"""Switch strong augmentation on in a run that is long enough to gain from it."""

from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import Hook

from mmdet_omdet.datasets.stock import parts_of
from mmdet_omdet.datasets.transforms import IfTimeAllows

# The rest of a run sees plain images, like those that the model is used on.
AUGMENTED_UNTIL = 0.85


@HOOKS.register_module()
class AugmentationHook(Hook):
    """Turns on each ``IfTimeAllows`` step whose ``passes`` the run has epochs for."""

    def before_train_epoch(self, runner: Any) -> None:
        """A timed run knows its length only once it has begun."""
        loop, loader = runner.train_loop, runner.train_dataloader
        is_timed = getattr(loop, 'minutes', None)
        done = loop.done if is_timed else loop.iter / loop.max_iters
        steps = (loop.iter / done if done else 0) if is_timed else loop.max_iters
        passes = steps / len(loader) if done < AUGMENTED_UNTIL else 0
        for part in parts_of(loader.dataset):
            for step in part.pipeline.transforms:
                if isinstance(step, IfTimeAllows) and step.is_on != (passes >= step.passes):
                    step.is_on = not step.is_on
                    loader._iterator = None  # Workers that stay alive have their own copy.
