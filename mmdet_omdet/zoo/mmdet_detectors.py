"""A whole mmdet detector, from its config and a checkpoint that mmdet wrote."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config, ConfigDict, DefaultScope
from mmengine.model import revert_sync_batchnorm
from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.plain_config import holders, to_plain
from mmdet_omdet.zoo.building import skipping_initialisation, without_downloads
from mmdet_omdet.zoo.checkpoint import NO_TEACHER, Checkpoint, pipeline_of
from mmdet_omdet.zoo.class_rows import classes_in
from mmdet_omdet.zoo.strict_loading import load_strictly

# Detectors that need only boxes once their mask branch is taken away.
MASK_OPTIONAL = ('MaskRCNN', 'CascadeRCNN', 'QueryInst')
# The inferencer has decoded the image, so this step does what ``to_float32`` would.
_TO_FLOAT = dict(type='Normalize', mean=[0] * 3, std=[1] * 3, to_rgb=False)


@dataclass
class ForeignCheckpoint(Checkpoint):
    """mmdet's weights with the user's config. They may hold more, such as an averaged copy."""

    source: Path = Path()

    @classmethod
    def of(cls, content: dict[str, Any], path: Path, config: Config) -> 'ForeignCheckpoint':
        loader = config.get('test_dataloader') or config.get('val_dataloader')
        if 'backbone' not in (config.get('model') or {}) or not loader:
            raise UserError(
                f'{config.filename} has no model with a backbone, or no test pipeline. Give the '
                f'mmdet 3 config that {path} was trained with.'
            )
        model = without_downloads(config.to_dict()['model'])
        if 'language_model' in model:
            raise UserError(
                "mmdet's detectors that read text are not run. Give the same model from the hub, "
                'such as IDEA-Research/grounding-dino-tiny.'
            )
        model.setdefault('data_preprocessor', to_plain(config.get('data_preprocessor')))
        stored = content.get('state_dict', content)
        weights = {k.removeprefix('module.'): v for k, v in stored.items() if isinstance(v, Tensor)}
        if not weights:
            raise UserError(f"{path} holds no weights. Give a detector's checkpoint.")
        pipeline = to_plain(pipeline_of(loader['dataset']))
        if pipeline[0].pop('to_float32', False):
            pipeline.insert(1, dict(_TO_FLOAT))
        drop_masks(model)
        classes = class_names(content, model, config)
        return cls(model, pipeline, {}, classes, weights, source=path)

    def build(self) -> nn.Module:
        with skipping_initialisation():
            model = build_for(self.model)
        unused = ('ema_', 'teacher.', 'roi_head.mask_head.')
        own = model.state_dict()
        weights = {k: v for k, v in self.state_dict.items() if k in own or not k.startswith(unused)}
        load_strictly(model, weights, self.source)
        model = revert_sync_batchnorm(model)
        model.eval()
        return model


def class_names(content: Mapping[str, Any], model: Mapping, config: Any) -> tuple[str, ...]:
    """From the checkpoint, else from the config's data set, else numbers; as many as outputs."""
    from mmdet.registry import DATASETS

    counts = [head['num_classes'] for head in class_heads(model)]
    count = counts[0] if counts else 1
    loaders = [config.get(f'{role}_dataloader') for role in ('train', 'test')]
    facts = [dataset['metainfo'] or {} for dataset in holders(loaders, 'metainfo')]
    kinds = (str(part['type']).rpartition('.')[2] for part in holders(loaders, 'type'))
    facts += [getattr(DATASETS.module_dict.get(kind), 'METAINFO', {}) for kind in kinds]
    lists = (classes_in(content), *(tuple(own.get('classes') or ()) for own in facts))
    numbers = tuple(f'class {row}' for row in range(count))
    return next((names for names in lists if len(names) == count), numbers)


def class_heads(model: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The parts of a model's config that have an output for each class."""
    heads = [part for name, part in model.items() if name not in ('backbone', 'rpn_head')]
    return list(holders(heads, 'num_classes'))


def drop_masks(model: dict[str, Any]) -> None:
    if str(model.get('type')).rpartition('.')[2] in MASK_OPTIONAL:
        for part in holders(model, 'mask_head'):
            part.update(mask_head=None, mask_roi_extractor=None)


def build_for(model: Mapping[str, Any], classes: int | None = None) -> nn.Module:
    """The model of a config, which is left as it is, perhaps for another number of classes."""
    from mmdet.registry import MODELS

    config = without_downloads(model)
    config.update({key: value for key, value in NO_TEACHER.items() if key in config})
    for head in class_heads(config) if classes else ():
        head['num_classes'] = classes
    with DefaultScope.overwrite_default_scope('mmdet'):
        return MODELS.build(ConfigDict(config))
