"""Tell a model of the Hugging Face hub from a checkpoint, where a command takes either."""

import re
from pathlib import Path

PREFIX = 'hf://'
_NAME = re.compile(r'\w[\w.-]*/\w[\w.-]*', re.ASCII)
_FILE = re.compile(r'.*\.(pth?|ckpt|bin|pkl|safetensors|onnx|py|json|ya?ml|zip|tar)', re.IGNORECASE)


def hub_source(given: str | Path) -> str | None:
    """The ``hf`` of a zoo entry: a hub name, or a folder that transformers saved. Else ``None``.

    A missing path counts as a name only if nothing says that it is local.
    """
    if isinstance(given, str) and given.startswith(PREFIX):
        return given.removeprefix(PREFIX)
    path = Path(given).expanduser()
    if path.exists():
        is_saved = (path / 'config.json').is_file() and not (path / 'model.pth').exists()
        return str(path.resolve()) if is_saved else None
    is_name = isinstance(given, str) and _NAME.fullmatch(given) and not _FILE.fullmatch(given)
    is_local = path.parent.exists() or path.parent.name == 'work_dirs'
    return str(given) if is_name and not is_local else None
