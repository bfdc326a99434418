"""The folder for everything that can be fetched or computed again."""

import os
from pathlib import Path


def cache_dir() -> Path:
    """``$OMDET_CACHE``, or ``mmdet_omdet`` in the user's cache folder. It may not exist yet."""
    user_cache = Path(os.environ.get('XDG_CACHE_HOME') or '~/.cache')
    return Path(os.environ.get('OMDET_CACHE') or user_cache / 'mmdet_omdet').expanduser().absolute()
