"""The checkpoint format: weights, and the plain data needed to run them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config, ConfigDict
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from torch import Tensor, nn

from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.loading import load_checkpoint
from mmdet_omdet.storage.plain_config import check_plain_config, to_plain
from mmdet_omdet.zoo.building import skipping_initialisation, without_downloads

FORMAT = 2
NO_TEACHER = dict(teacher_config=dict(model=dict(type='ReLU')), teacher_ckpt=None)


@dataclass
class Checkpoint:
    """A trained model.

    Attributes:
        model, pipeline: The config of the detector, and of its test pipeline.
        data: The sources that it was trained ('train') and measured ('val') on.
        classes: The names of its outputs, or of its own labels.
        images: Its ``History`` as stored. A checkpoint of format 1 has none.
    """

    model: dict[str, Any]
    pipeline: list[dict[str, Any]]
    data: dict[str, list[dict[str, Any]]]
    classes: tuple[str, ...]
    state_dict: dict[str, Tensor]
    images: dict[str, Any] | None = None

    @classmethod
    def read(cls, path: str | Path) -> 'Checkpoint':
        """Read a file that this package wrote."""
        found = cls.parse(load_checkpoint(path), path)
        if found is None:
            raise UserError(
                f'{path} is not a model trained with this package. Give the model.pth from a work '
                "dir. A checkpoint of mmdet's needs its config, and a prompt.pth is given as the "
                'prompt of its base model.'
            )
        return found

    @classmethod
    def parse(cls, content: dict[str, Any], path: str | Path) -> 'Checkpoint | None':
        """The model in a loaded file, or None if the file is another program's."""
        meta = content.get('meta')
        if not isinstance(meta, dict) or 'omdet' not in meta:
            return None
        own = meta['omdet']
        require_format(own['format'], FORMAT, path)
        if not content['state_dict']:
            raise UserError(f'{path} holds no weights.')
        check_plain_config([own['model'], own['pipeline']])
        classes = tuple(meta['dataset_meta']['classes'])
        weights, images = content['state_dict'], own.get('images')
        return cls(own['model'], own['pipeline'], own['data'], classes, weights, images)

    @classmethod
    def untrained(cls, config: Config) -> 'Checkpoint':
        """A config's model, which fetches its own weights when it is built."""
        pipeline = pipeline_of(config.test_dataloader.dataset)
        return cls(to_plain(config.model), to_plain(pipeline), {}, (), {})

    def build(self) -> nn.Module:
        """The detector in evaluation mode. With stored weights, that needs no network."""
        from mmdet.registry import MODELS  # Reading a file needs no mmdet.

        if not self.state_dict:
            with DefaultScope.overwrite_default_scope('mmdet'):
                return MODELS.build(ConfigDict(self.model)).eval()
        config = without_downloads(self.model)
        # Distilling detectors would run their teacher's config file. Only their loss needs it.
        config.update({key: value for key, value in NO_TEACHER.items() if key in config})
        with DefaultScope.overwrite_default_scope('mmdet'), skipping_initialisation():
            model = MODELS.build(ConfigDict(config))
        model.load_state_dict(self.state_dict)
        model = revert_sync_batchnorm(model)
        model.eval()  # That of a distilling detector returns nothing.
        return model


def require_format(version: int, latest: int, path: str | Path) -> None:
    """Refuse a file from a later release."""
    if version > latest:
        raise UserError(
            f'{path} has format {version}, and this release reads up to {latest}. '
            'Upgrade mmdet_omdet.'
        )


def describe(config: Config, model: dict[str, Any], data: dict[str, list[dict]]) -> dict[str, Any]:
    """The entry ``meta['omdet']`` of a checkpoint, whose model has the config ``model``."""
    model, pipeline = without_downloads(model), test_pipeline_of(config)
    return dict(format=FORMAT, model=model, pipeline=to_plain(pipeline), data=to_plain(data))


def test_pipeline_of(config: Config) -> list[dict]:
    """The steps that prepare an image for a trained model, if the config has any."""
    loader = config.get('test_dataloader') or config.get('val_dataloader')
    return pipeline_of(loader['dataset']) if loader else []


def pipeline_of(dataset: dict) -> list[dict]:
    while 'pipeline' not in dataset:  # inside one of mmengine's wrappers
        dataset = dataset.get('dataset') or dataset['datasets'][0]
    return dataset['pipeline']
