"""Load a trained model the one way that testing, detection and export share."""

from pathlib import Path

from torch import nn

from mmdet_omdet.models.checkpoint import Checkpoint
from mmdet_omdet.models.prompt_file import load_prompt


def load_for_inference(
    path: str | Path, prompt: str | Path | None = None
) -> tuple[nn.Module, Checkpoint]:
    """The model on the CPU, and its checkpoint. ``path`` may be a work dir."""
    path = Path(path).expanduser()
    stored = Checkpoint.read(path / 'model.pth' if path.is_dir() else path)
    model = stored.build()
    if prompt is not None:
        load_prompt(model, prompt)
    return model.requires_grad_(False), stored
