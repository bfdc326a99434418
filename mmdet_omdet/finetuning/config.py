"""Write a self-contained config that fine-tunes one model of the zoo for the paper's 12 epochs."""

import re
import shlex
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.records import Split
from mmdet_omdet.ranking.result import FineTuning
from mmdet_omdet.ranking.sample import Sample
from mmdet_omdet.storage.atomic import write_text
from mmdet_omdet.storage.cache import Cache, cache_key
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.identity import fingerprint
from mmdet_omdet.zoo.mmdet_files import checkpoint_file

if TYPE_CHECKING:
    from mmdet_omdet.finetuning.recipe import Recipe

BATCH_SIZE = 2
EPOCHS = 12


@dataclass(frozen=True)
class TrainingData:
    """The target, as the config names it.

    Attributes:
        path, images: Absolute, as for ``open_data``.
        classes: In the order of the detector's outputs.
        scale: The longest and shortest side that images are resized to fit.
        image_count: About how many images an epoch has.
    """

    path: str
    images: str | None
    classes: tuple[str, ...]
    scale: tuple[int, int]
    image_count: int

    @classmethod
    def of(
        cls, path: Path, images: str | Path | None, data: Split, sample: Sample
    ) -> 'TrainingData':
        """The target whose training split is ``data``, at the image size of ``sample``."""
        if any(record.caption is not None for record in data.records):
            raise UserError('the target has captions instead of classes.')
        scale = int(sample.sizes.max()), int(sample.sizes.min(axis=1).max())
        folder = str(Path(images).expanduser().resolve()) if images else None
        classes = tuple(sorted(data.classes))
        return cls(str(path.resolve()), folder, classes, scale, sample.available)


def file_name(name: str) -> str:
    """``name`` as one harmless part of a path."""
    return re.sub(r'[^\w-]+', '_', name).strip('_-')[:60] or 'unnamed'


def write_config(entry: ZooEntry, data: TrainingData, folder: Path) -> FineTuning:
    """A config of the same name that differs, perhaps by the user's edits, is left alone."""
    text = config_text(entry, data)
    stem = f'finetune_{file_name(entry.name)}'
    paths = (folder / (f'{stem}.py' if n == 1 else f'{stem}_{n}.py') for n in count(1))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == text.encode())
    write_text(path, text)
    command = ['omdet', 'train', str(path), '--work-dir', str(path.with_suffix(''))]
    return FineTuning(entry.name, str(path), shlex.join(command))


def config_text(entry: ZooEntry, data: TrainingData, mirror: bool = True) -> str:
    """The config, as Python."""
    weights = entry.checkpoint and str(checkpoint_file(entry))
    key = cache_key(fingerprint(entry), repr(entry), weights, asdict(data), mirror)
    text = Cache('configs').read(key)
    if text is None:
        from mmdet_omdet.engine.config_text import assignments  # These need torch.
        from mmdet_omdet.finetuning.recipe import recipe_for

        recipe = recipe_for(entry, len(data.classes), max(data.scale))
        sections = {
            'The model and its starting weights': _model(recipe),
            'The data: its training split, and held-out images': _data(recipe, data, mirror),
            'The schedule': _schedule(recipe, data),
        }
        text = '\n'.join(f'# {title}\n{assignments(part)}' for title, part in sections.items())
        Cache('configs').write(key, text)
    return text


def _model(recipe: 'Recipe') -> dict[str, Any]:
    return dict(
        custom_imports=dict(imports=list(dict.fromkeys(['mmdet_omdet', *recipe.imports]))),
        default_scope='mmdet',
        custom_hooks=[dict(type='OmDetHook')] if recipe.is_omdet else [],
        model=recipe.model,
        load_from=recipe.load_from,
        # A borrowed backbone may carry layers that its new head does not use.
        find_unused_parameters=recipe.model['backbone']['type'] == 'PretrainedPyramid',
    )


def _data(recipe: 'Recipe', data: TrainingData, mirror: bool) -> dict[str, Any]:
    def loader(split: str) -> dict[str, Any]:
        training = split == 'auto-train'
        pipeline = [
            dict(type='LoadRecord'),
            *(recipe.task_steps if training else []),
            dict(type='Resize', scale=data.scale, keep_ratio=True),
            *([dict(type='TextSafeFlip', prob=0.5)] if training and mirror else []),
            dict(type='PackDetInputs'),
        ]
        source: dict[str, Any] = dict(path=data.path, images=data.images, split=split)
        if training:
            source['classes'] = data.classes
        return dict(
            batch_size=BATCH_SIZE if training else 4 if recipe.is_omdet else 1,
            num_workers=2,
            sampler=dict(type='DefaultSampler', shuffle=training),
            batch_sampler=dict(type='AspectRatioBatchSampler') if training else None,
            dataset=dict(type='OmDetDataset', **source, pipeline=pipeline, test_mode=not training),
        )

    # The metric matches classes by name, since another split may list them differently.
    metric = dict(type='OmDetMetric', classes=None if recipe.is_omdet else data.classes)
    return dict(
        train_dataloader=loader('auto-train'),
        val_dataloader=loader('auto-val'),
        test_dataloader=loader('auto-test'),
        val_evaluator=metric,
        test_evaluator=metric,
    )


def _schedule(recipe: 'Recipe', data: TrainingData) -> dict[str, Any]:
    # mmdet's 500 steps would be most of the training on a small set.
    warm_up = min(500, max(2, data.image_count // BATCH_SIZE))
    scaling = dict(enable=True, base_batch_size=recipe.sgd_batch_size)
    return dict(
        optim_wrapper=dict(type='OptimWrapper', **recipe.optim_wrapper),
        auto_scale_lr=scaling if recipe.sgd_batch_size else None,
        param_scheduler=[
            dict(type='LinearLR', start_factor=0.001, by_epoch=False, begin=0, end=warm_up),
            dict(type='MultiStepLR', by_epoch=True, milestones=[8, 11], gamma=0.1),
        ],
        train_cfg=dict(type='EpochBasedTrainLoop', max_epochs=EPOCHS, val_interval=1),
        val_cfg=dict(type='ValLoop'),
        test_cfg=dict(type='TestLoop'),
        default_hooks=dict(checkpoint=dict(type='CheckpointHook', interval=1, max_keep_ckpts=1)),
        randomness=dict(seed=0),
    )
