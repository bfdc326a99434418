"""Tell models apart by their content, quickly and without torch."""

import json
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.digest import file_digest, read_digest, text_digest
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_kinds import require_rankable
from mmdet_omdet.zoo.hub_files import hub_folder, model_files
from mmdet_omdet.zoo.mmdet_files import checkpoint_file, config_file, with_bases


def fingerprint(entry: ZooEntry) -> str:
    """A digest of all that decides the entry's features, fetching its weights if need be.

    Its name and the places of its files play no part.
    """
    try:
        *settings, weights = source_files(entry)
        digests = [*map(read_digest, settings), file_digest(weights)]
    except OSError as error:
        raise UserError(f'Cannot use {error.filename}: {error.strerror}.') from error
    return text_digest(json.dumps([digests, entry.stride, entry.cfg_options], default=str))


def source_files(entry: ZooEntry) -> list[Path]:
    """The entry's settings or configs, and last its weights."""
    if entry.timm or entry.hf:
        return model_files(entry, hub_folder(entry, require_rankable if entry.hf else None))
    config = config_file(entry)
    return [*(with_bases(config) if config else []), checkpoint_file(entry)]
