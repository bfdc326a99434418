"""Read a checkpoint without running code from it."""

import argparse
import pickle
import re
import tarfile
import warnings
import zipfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import safetensors.torch
import torch
from mmengine.logging import HistoryBuffer

from mmdet_omdet.errors import UserError

# From 2.6 on, torch's restricted unpickler can be given further names to accept.
# torch.__version__ compares as a version, not as text.
CAN_ALLOW_GLOBALS = torch.__version__ >= '2.6'

_ZIP = b'PK\x03\x04'
_OLD_TORCH = b'\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19'


def load_checkpoint(path: str | Path, mmap: bool = False) -> dict[str, Any]:
    """The content of a PyTorch or safetensors file, with its tensors on the CPU.

    With ``mmap``, tensors are read only when they are used, where the format allows it. The file
    must then stay as it is for as long as they live.
    """
    path = Path(path).expanduser()
    try:
        with path.open('rb') as file:
            head = file.read(tarfile.BLOCKSIZE)
    except FileNotFoundError as error:
        raise UserError(f'The checkpoint {path} does not exist. Check the path.') from error
    except OSError as error:
        raise UserError(f'Cannot read the checkpoint {path}: {error.strerror}.') from error

    is_pytorch = head.startswith(_ZIP) or (head[:1] == b'\x80' and _OLD_TORCH in head[:32])
    # torch tries tar first, and before 2.6 reads it unsafely even when asked for weights only.
    if head[257:262] == b'ustar' or not (is_pytorch or head[8:9] == b'{'):
        raise UserError(f'{path} is not a checkpoint: {_describe(head)}.')
    try:
        content = _unpickle(path, head, mmap) if is_pytorch else safetensors.torch.load_file(path)
    except pickle.UnpicklingError as error:
        raise _refusal(path, error) from error
    except MemoryError:
        raise
    except Exception as error:  # Damaged bytes surface as errors of almost any class.
        raise _damaged(path) from error
    if not isinstance(content, dict):
        raise UserError(
            f'{path} holds a {type(content).__name__}, not a dictionary of weights. '
            'Save it with torch.save(model.state_dict(), ...).'
        )
    return content


def _unpickle(path: Path, head: bytes, mmap: bool) -> object:
    is_zip = head.startswith(_ZIP)
    if is_zip:
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith('/constants.pkl') for name in archive.namelist()):
                raise pickle.UnpicklingError('GLOBAL TorchScript')
    elif tarfile.is_tarfile(path):
        raise pickle.UnpicklingError('GLOBAL tarfile')
    with _harmless_globals(), warnings.catch_warnings():
        warnings.simplefilter('ignore')
        return torch.load(str(path), 'cpu', weights_only=True, mmap=mmap and is_zip)


def _harmless_globals() -> AbstractContextManager[Any]:
    """Accept the data classes that training scripts store beside their weights."""
    if not CAN_ALLOW_GLOBALS:
        return nullcontext()
    allowed: list[Any] = [
        argparse.Namespace,
        HistoryBuffer,
        np.ndarray,
        np.dtype,
        *(type(np.dtype(code)) for code in '?bhilqBHILQefdSU'),
        (_history_statistic, 'builtins.getattr'),
        (dict, 'mmengine.config.config.ConfigDict'),
        (PurePosixPath, 'pathlib.PosixPath'),
        (PureWindowsPath, 'pathlib.WindowsPath'),
    ]
    for value in (np.zeros(1), np.float64()):
        rebuild: Any = value.__reduce__()[0]
        allowed += [
            (rebuild, f'numpy.{core}.multiarray.{rebuild.__name__}') for core in ('core', '_core')
        ]
    # Leaving the block takes its names off the list, which must not hit those the user put there.
    users = torch.serialization.get_safe_globals()
    return torch.serialization.safe_globals([item for item in allowed if item not in users])


def _history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Stands in for ``getattr``, which would reach every function in the process."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'mean', 'current'):
        raise pickle.UnpicklingError('GLOBAL builtins.getattr')
    return getattr(HistoryBuffer, name)


def _refusal(path: Path, error: pickle.UnpicklingError) -> UserError:
    found = re.search(r"(?:GLOBAL |Unsupported class |but got <class ')([\w.]+)", str(error))
    if not found and 'Unsupported operand' not in str(error):
        return _damaged(path)
    what = found[1] if found else 'pickle instructions beyond plain data'
    newer = '' if CAN_ALLOW_GLOBALS else "With torch 2.6 or later, mmengine's own files load. "
    return UserError(
        f'{path} was refused, because loading it could run code: it uses {what}. {newer}'
        'If you trust the file, load it yourself with torch.load(..., weights_only=False) and '
        'save only its state_dict with torch.save.'
    )


def _damaged(path: Path) -> UserError:
    return UserError(
        f'The checkpoint {path} is truncated or damaged ({path.stat().st_size:,} bytes). '
        'Download or copy it again.'
    )


def _describe(head: bytes) -> str:
    if not head:
        return 'it is empty. Download or copy it again'
    if head.lstrip().startswith(b'<'):
        return 'it is a web page. Download the file itself, in a browser'
    if head.startswith(b'version https://git-lfs'):
        return 'it is a Git LFS pointer. Run "git lfs pull"'
    if head[257:262] == b'ustar':
        return 'it is a tar archive, which cannot be read safely. Give a file from torch.save'
    return 'it was written by neither torch.save nor safetensors. Give a .pth or .safetensors file'
