"""Find the folder of a timm or Hugging Face entry. Once it is cached, that needs no network."""

import json
from pathlib import Path
from typing import Any

from mmdet_omdet.errors import UserError
from mmdet_omdet.progress import note
from mmdet_omdet.storage import hosts
from mmdet_omdet.storage.cache import Cache
from mmdet_omdet.zoo.entries import ZooEntry

_WEIGHTS = ('model.safetensors', 'pytorch_model.bin')
_TIMEOUT = 10.0
_TIMM_DEFAULTS = Cache('timm_defaults', code=('zoo',), libraries=('timm',), settings=())


def hub_folder(entry: ZooEntry) -> Path:
    """The user's own folder, or the model's folder in the hub's cache, downloaded if need be."""
    name = entry.timm or entry.hf or ''
    if Path(name).is_absolute():
        missing = _missing(entry, Path(name))
        if missing:
            raise UserError(f'{name} has no {missing}. Give a folder as the library saves it.')
        return Path(name)
    try:
        repository = _timm_repository(name) if entry.timm else name
        return _cached(entry, repository) or _download(entry, repository)
    except ImportError as error:
        raise UserError(f'It needs {error.name}: pip install "mmdet_omdet[hub]"') from error


def model_files(entry: ZooEntry, folder: Path) -> list[Path]:
    """The files that decide the features: the settings, and last the weights."""
    weights = next((name for name in _WEIGHTS if (folder / name).is_file()), _WEIGHTS[0])
    return [folder / name for name in (*_settings(entry), weights)]


def read_settings(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def _settings(entry: ZooEntry) -> list[str]:
    return ['config.json'] if entry.timm else ['config.json', 'preprocessor_config.json']


def _missing(entry: ZooEntry, folder: Path) -> str:
    return ', '.join(file.name for file in model_files(entry, folder) if not file.is_file())


def _timm_repository(name: str) -> str:
    name = name.removeprefix('hf-hub:').removeprefix('hf_hub:')
    if '/' in name:
        return name
    if '.' in name:
        return f'timm/{name}'
    # Only timm knows which weights are an architecture's default, and importing it takes seconds.
    return _TIMM_DEFAULTS.get(name, lambda: _timm_default(name))


def _timm_default(architecture: str) -> str:
    import timm

    settings = timm.get_pretrained_cfg(architecture)
    if settings is None or not settings.hf_hub_id:
        raise UserError(f'timm has no weights for {architecture!r}. See timm.list_pretrained().')
    return settings.hf_hub_id


def _cached(entry: ZooEntry, repository: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repository, 'config.json')
    except ValueError as error:
        raise UserError(f'{repository!r} is neither a folder nor a name on the hub.') from error
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and not _missing(entry, folder) else None


def _download(entry: ZooEntry, repository: str) -> Path:
    from huggingface_hub import HfApi, hf_hub_download
    from huggingface_hub.errors import HfHubHTTPError

    hub = HfApi()
    try:
        hosts.require_up(hub.endpoint)
        # Unlike a download, this question has a short time-out and is not repeated.
        present = {
            file.rfilename for file in hub.model_info(repository, timeout=_TIMEOUT).siblings or ()
        }
    except HfHubHTTPError as error:
        status = getattr(error.response, 'status_code', 'an error')
        raise UserError(
            f'The hub answers {status} for {repository}. Check the name, and log in if the model '
            'is private.'
        ) from error
    except Exception as error:  # The class depends on the hub's HTTP client.
        hosts.report_down(hub.endpoint, 'no answer')
        raise UserError(
            f'The hub cannot be reached, and {repository} is not in its cache. Connect, set '
            'HF_ENDPOINT to a mirror, or give a folder that holds the model.'
        ) from error
    weights = next((name for name in _WEIGHTS if name in present), _WEIGHTS[0])
    names = [*_settings(entry), weights]
    if missing := ', '.join(name for name in names if name not in present):
        raise UserError(f'{repository} has no {missing}, so it is not a model that can be ranked.')
    note(f'Downloading {entry.name} ({repository})')
    try:
        # Unlike snapshot_download, this draws bars only on a terminal.
        files = [hf_hub_download(repository, name) for name in names]
    except Exception as error:
        raise UserError(f'Downloading {repository} failed: {error}') from error
    return Path(files[-1]).parent
