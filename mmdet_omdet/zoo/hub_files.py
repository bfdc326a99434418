"""Find the folder of a timm or Hugging Face entry. Once it is cached, that needs no network."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmdet_omdet.errors import UserError
from mmdet_omdet.progress import note
from mmdet_omdet.storage import hosts
from mmdet_omdet.storage.cache import Cache
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_kinds import WORD_DETECTORS

_WEIGHTS = ('model.safetensors', 'pytorch_model.bin')
# transformers 5 puts the first one's content into the second where a processor also reads text.
_PREPROCESSING = ('preprocessor_config.json', 'processor_config.json')
# A tokenizer has one of the vocabularies. They are fetched after the files that go with them.
_VOCABULARIES = ('vocab.json', 'vocab.txt', 'tokenizer.json')
_TOKENIZER = ('tokenizer_config.json', 'special_tokens_map.json', 'merges.txt', *_VOCABULARIES)
_TIMEOUT = 10.0
_TIMM_DEFAULTS = Cache('timm_defaults', code=('zoo',), libraries=('timm',), settings=())


Check = Callable[[dict[str, Any]], None]


def hub_folder(entry: ZooEntry, check: Check | None = None, with_words: bool = False) -> Path:
    """The user's own folder, or the model's folder in the hub's cache, downloaded if need be.

    Args:
        check: May refuse a config.json, before anything else is downloaded.
        with_words: A detector that reads text must have its tokenizer.
    """
    name = entry.timm or entry.hf or ''
    try:
        if Path(name).is_absolute():
            folder = Path(name)
        else:
            name = _timm_repository(name) if entry.timm else name
            folder = _cached(entry, name, with_words) or _download(entry, name, check)
    except ImportError as error:
        raise UserError(f'It needs {error.name}: pip install "mmdet_omdet[hub]"') from error
    if missing := _missing(entry, folder, with_words):
        raise UserError(f'{name} has no {missing}. Give a folder as the library saves it.')
    return folder


def model_files(entry: ZooEntry, folder: Path) -> list[Path]:
    """The files that decide the features: the settings, and last the weights."""
    return [folder / name for name in _needed(entry, lambda name: (folder / name).is_file())]


def read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = json.loads(path.read_bytes())
    except ValueError:
        settings = None
    if not isinstance(settings, dict):
        raise UserError(f'{path} holds no settings in JSON. Download or save the model again.')
    return settings


def image_settings(entry: ZooEntry) -> dict[str, Any]:
    """Those of a Hugging Face model's image processor."""
    settings = read_settings(model_files(entry, hub_folder(entry))[1])
    return settings.get('image_processor', settings)


def _needed(entry: ZooEntry, exists: Callable[[str], bool]) -> list[str]:
    kinds = [('config.json',), *([] if entry.timm else [_PREPROCESSING]), _WEIGHTS]
    return [next(filter(exists, names), names[0]) for names in kinds]


def _missing(entry: ZooEntry, folder: Path, with_words: bool) -> str:
    missing = [file.name for file in model_files(entry, folder) if not file.is_file()]
    if with_words and not missing and _reads_text(folder / 'config.json'):
        return '' if any((folder / name).is_file() for name in _VOCABULARIES) else 'tokenizer'
    return ', '.join(missing)


def _reads_text(config: Path) -> bool:
    return read_settings(config).get('model_type') in WORD_DETECTORS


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


def _cached(entry: ZooEntry, repository: str, with_words: bool) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(repository, 'config.json')
    except ValueError as error:
        raise UserError(f'{repository!r} is neither a folder nor a name on the hub.') from error
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and not _missing(entry, folder, with_words) else None


def _download(entry: ZooEntry, repository: str, check: Check | None) -> Path:
    from huggingface_hub import HfApi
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
            f'{repository} does not exist here, and the hub answers {status} for it. Check the '
            'name, and log in if the model is private.'
        ) from error
    except Exception as error:  # The class depends on the hub's HTTP client.
        hosts.report_down(hub.endpoint, 'no answer')
        raise UserError(
            f'{repository} does not exist here, and the hub cannot be reached. Check the name; '
            'then connect, set HF_ENDPOINT to a mirror, or give a folder that holds the model.'
        ) from error
    first, *settings, weights = names = _needed(entry, present.__contains__)
    config = _file(repository, first) if first in present else None
    if check and config:
        check(read_settings(config))
    if not config or not present.issuperset(names):
        missing = ', '.join(name for name in names if name not in present)
        raise UserError(f'{repository} has no {missing}. Give a model as its library saves it.')
    words = [name for name in _TOKENIZER if name in present] if _reads_text(config) else []
    note(f'Downloading {entry.name}' + f' ({repository})' * (entry.name != repository))
    return [_file(repository, name) for name in (*settings, *words, weights)][-1].parent


def _file(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        # Unlike snapshot_download, this draws bars only on a terminal.
        return Path(hf_hub_download(repository, name))
    except Exception as error:
        raise UserError(f'Downloading {repository} failed: {error}') from error
