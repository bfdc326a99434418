"""Make mmengine read checkpoints through the safe loader."""

from pathlib import Path
from typing import Any

from mmengine.runner import checkpoint as mmengine_checkpoint

from mmdet_omdet.storage.download import fetch, torch_hub_file
from mmdet_omdet.storage.loading import CAN_ALLOW_GLOBALS, load_checkpoint


def use_safe_loaders() -> None:
    """Cover ``load_from``, ``init_cfg`` and resuming, from paths and URLs.

    On torch 2.6 and later, mmengine cannot load its own checkpoints from a path, yet unpickles
    URLs in full. An older torch is left as it is: there the safe loader would refuse the files
    that the user's own runs have written.
    """
    if not CAN_ALLOW_GLOBALS:
        return
    register = mmengine_checkpoint.CheckpointLoader.register_scheme
    register('', load_from_local, force=True)
    register(('http://', 'https://'), load_from_http, force=True)
    # The loaders of torchvision://, open-mmlab:// and mmcls:// call this function by its name.
    mmengine_checkpoint.load_from_http = load_from_http


def load_from_local(filename: str | Path, map_location: object = None) -> dict[str, Any]:
    """Tensors stay on the CPU: ``load_state_dict`` moves them to where they belong."""
    checkpoint = load_checkpoint(filename)
    meta = checkpoint.get('meta')
    if isinstance(meta, dict):
        # Runner.resume would execute this string, only to compare the numbers of GPUs.
        meta.pop('config', None)
    return checkpoint


def load_from_http(filename: str, map_location: object = None, **_: object) -> dict[str, Any]:
    """Files that torch has already downloaded are used; as in mmengine, names are not hashes."""
    earlier = torch_hub_file(filename)
    path = earlier if earlier.is_file() else fetch(filename, sha256='', alias=earlier.name)
    return load_from_local(path)
