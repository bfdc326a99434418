"""A whole Hugging Face detector: from its files to plain data, and from that to its parts."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.zoo.checkpoint import Checkpoint
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_kinds import WORD_DETECTORS, detector_class, require_detector
from mmdet_omdet.zoo.hf_settings import allow_any_size, config_of, read_model_settings
from mmdet_omdet.zoo.hf_weights import from_pretrained
from mmdet_omdet.zoo.hub_files import hub_folder, model_files, read_settings
from mmdet_omdet.zoo.mmdet_files import checkpoint_file

TYPES = ('HubDetector', 'HubWordDetector')


@dataclass
class Blueprint:
    """All of a detector but its weights. A checkpoint holds these fields.

    Attributes:
        model: Its config.json, made self-contained.
        images: The settings of its image processor, as JSON.
        tokenizer, padding: A word detector's tokenizer.json, and the id that it pads with.
    """

    model: dict[str, Any]
    images: str
    tokenizer: str | None = None
    padding: int = 0

    def settings(self, classes: int | None = None) -> dict[str, Any]:
        return self.model | (dict(num_labels=classes) if classes else {})

    def network(
        self, classes: int | None = None, weights: Mapping[str, Tensor] | None = None
    ) -> Any:
        """transformers' model with so many classes, if it has any, and with ``weights``."""
        config = config_of(self.settings(classes))
        kind = detector_class(config.model_type)
        if weights is None:
            return allow_any_size(kind._from_config(config))
        return allow_any_size(from_pretrained(kind, config, weights, 'This model'))

    def image_processor(self) -> Any:
        import transformers

        settings = json.loads(self.images)
        name = str(settings.pop('image_processor_type'))
        if not name.endswith('ImageProcessor'):
            raise UserError(f'{name!r} is no image processor of transformers.')
        return getattr(transformers, name).from_dict(settings)


def detector_folder(name: str) -> Path:
    """The files of a hub name or an absolute folder. No other kind of model is downloaded."""
    folder = hub_folder(ZooEntry(name, hf=name), require_detector, with_words=True)
    try:
        require_detector(read_settings(folder / 'config.json'))
    except ImportError as error:
        raise UserError(f'{name} needs {error.name}: pip install "mmdet_omdet[hub]"') from error
    return folder


def model_config(name: str) -> dict[str, Any]:
    """The config of the model that runs this detector."""
    kind = read_settings(detector_folder(name) / 'config.json')['model_type']
    return dict(type=TYPES[kind in WORD_DETECTORS], hf=name)


def published(name: str) -> Checkpoint:
    """The detector as it is. Its pipeline leaves resizing to the detector's own processor."""
    pipeline = [dict(type='LoadImageFromFile'), dict(type='PackDetInputs')]
    return Checkpoint(model_config(name), pipeline, {}, (), {})


def stored_detector(entry: ZooEntry) -> Checkpoint | None:
    """The hub detector that an entry's checkpoint holds, if it is one that was trained here."""
    if not entry.checkpoint or entry.config:
        return None
    path = checkpoint_file(entry)
    stored = Checkpoint.parse(load_checkpoint(path, mmap=True), path)
    return stored if stored and stored.model['type'] in TYPES else None


def saved_weights(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A checkpoint's weights as ``from_pretrained`` takes them."""
    return {name.split('.', 2)[2]: tensor for name, tensor in state.items()}


def read_detector_files(name: str) -> tuple[Blueprint, Sequence[str], Path]:
    """Its blueprint, the name of each class in the order of its outputs, and its weights."""
    import transformers

    folder = detector_folder(name)
    file, *_, weights = model_files(ZooEntry(name, hf=name), folder)
    local = dict(trust_remote_code=False, local_files_only=True)
    processor = transformers.AutoImageProcessor.from_pretrained(folder, **local)
    images = json.loads(processor.to_json_string())
    images['image_processor_type'] = type(processor).__name__.removesuffix('Fast')
    blueprint = Blueprint(read_model_settings(file), json.dumps(images))
    config = config_of(blueprint.model)
    if config.model_type in WORD_DETECTORS:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, config=config, **local)
        blueprint.tokenizer = tokenizer.backend_tokenizer.to_str()
        blueprint.padding = tokenizer.pad_token_id
        return blueprint, (), weights
    names = read_settings(file).get('id2label') or {}
    classes = [str(names.get(str(row), f'LABEL_{row}')) for row in range(config.num_labels)]
    return blueprint, classes, weights
