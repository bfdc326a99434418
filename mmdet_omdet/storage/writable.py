"""Find out before long work whether its results can be written."""

import os
import tempfile
from pathlib import Path

from mmdet_omdet.errors import UserError


def require_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or take a file. Nothing is left behind."""
    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        with tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
            probe.write(b'.')
    except OSError as error:
        raise UserError(
            f'Cannot write in {nearest}: {error.strerror}. Give another place for the results.'
        ) from None
