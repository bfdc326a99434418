"""Put a detector of the Hugging Face hub into a training config."""

from typing import Any

from mmengine.config import Config

from mmdet_omdet.shipped import SHIPPED
from mmdet_omdet.storage.plain_config import holders
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.hf_detectors import TYPES
from mmdet_omdet.zoo.hf_kinds import is_detector, require_rankable
from mmdet_omdet.zoo.hub_files import hub_folder, image_settings, read_settings

_USUAL_SIDE = 1333


def is_hub_detector(entry: ZooEntry) -> bool:
    if not entry.hf:
        return False
    return is_detector(read_settings(hub_folder(entry, require_rankable) / 'config.json'))


def own_scale(entry: ZooEntry) -> int:
    """The longest side that its image processor makes."""
    size = image_settings(entry).get('size')
    sides = size.values() if isinstance(size, dict) else size if isinstance(size, list) else ()
    return max(filter(None, sides), default=_USUAL_SIDE)


def use_hub_detector(config: Config, model: dict[str, Any]) -> list[dict]:
    """Set the model and its optimiser. Returns the augmentation that a long run has time for."""
    recipe = _recipe()
    config.update({key: recipe[key] for key in ('optim_wrapper', 'find_unused_parameters')})
    config.model = model
    return list(holders(recipe['train_pipeline'], 'passes'))


def start_from_hub(config: Config, model: dict[str, Any]) -> None:
    """Of a config that was written for another model, keep only the data, batches and length."""
    if config.model.type not in TYPES:
        recipe = _recipe()
        use_hub_detector(config, model)
        config.update(custom_hooks=recipe['custom_hooks'], auto_scale_lr=None)
        for role in ('train', 'val', 'test'):
            if loader := config.get(f'{role}_dataloader'):
                loader.dataset.pipeline = recipe[f'{role}_dataloader']['dataset']['pipeline']
        for metric in holders(
            [config.get('val_evaluator'), config.get('test_evaluator')], 'classes'
        ):
            del metric['classes']
    config.model = {key: value for key, value in model.items() if key != 'classes'}


def _recipe() -> dict[str, Any]:
    return Config.fromfile(SHIPPED / 'configs' / 'pretrained.py').to_dict()
