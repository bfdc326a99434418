"""The checkpoints of a run, and what becomes of them when the disk is full."""

import errno
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
from mmengine.runner.checkpoint import weights_to_cpu
from safetensors import SafetensorError

from mmdet_omdet.engine.work_dir import PROGRESS_FILE
from mmdet_omdet.errors import UserError
from mmdet_omdet.storage.atomic import atomic_path
from mmdet_omdet.zoo.hf_weights import to_saved_names

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# What a CheckpointHook needs after a resume, to go on replacing its own files.
HOOK_FACTS = ('best_score', 'best_ckpt', 'keep_ckpt_ids')


def snapshot(runner: Any, meta: dict | None = None, **extra: Any) -> dict[str, Any]:
    """The model as it stands, in tensors and plain data, after the hooks have had their say."""
    weights = weights_to_cpu(runner.detector.model.state_dict())
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise UserError(
            f'The weights stopped being finite at step {runner.iter}. Lower the learning rate, '
            "which is the config's optim_wrapper.optimizer.lr."
        )
    metainfo = runner.train_dataloader.dataset.metainfo
    classes = (metainfo[0] if isinstance(metainfo, list) else metainfo)['classes']
    own = dict(iter=runner.iter, epoch=runner.epoch, dataset_meta=dict(classes=tuple(classes)))
    checkpoint = dict(meta=own | (meta or {}), state_dict=weights, **extra)
    runner.call_hook('before_save_checkpoint', checkpoint=checkpoint)
    to_saved_names(runner.detector.model, checkpoint['state_dict'])
    return checkpoint


def write(checkpoint: dict[str, Any], path: Path) -> None:
    """Replace ``path`` atomically."""
    with atomic_path(path) as partial, partial.open('wb') as file:
        torch.save(checkpoint, file)


def hook_facts(runner: Any) -> dict[str, Any]:
    """The best score so far, and which files a CheckpointHook keeps."""
    facts = runner.message_hub.runtime_info.items()
    return {key: value for key, value in facts if key.startswith(HOOK_FACTS)}


def restore_hook_facts(runner: Any, facts: dict[str, Any]) -> None:
    """The hook deletes the files that these name, so they can only be in this work dir."""
    for key, value in facts.items():
        if key.startswith('best_ckpt'):
            value = str(Path(runner.work_dir, 'best_' + Path(value).name.removeprefix('best_')))
        elif key == 'keep_ckpt_ids':
            value = list(map(int, value))
        runner.message_hub.update_info(key, value)


def is_disk_full(error: BaseException | None) -> bool:
    """torch.save and safetensors answer a failed write with errors of their own."""
    while error and not any(os.strerror(number) in str(error) for number in NO_ROOM):
        error = error.__cause__ or error.__context__
    return error is not None


def rescue(runner: Any) -> UserError:
    """Save what has been trained where there is room, and say how to go on."""
    work_dir = Path(runner.work_dir)
    full = f'No space is left for the run in {work_dir}.'
    if runner.saved_step != runner.iter and not _saves(runner.save_progress):
        folders: list[Path] = []

        def save_elsewhere() -> None:
            folders.append(Path(tempfile.mkdtemp(prefix='omdet-')))
            write(runner.progress(), folders[0] / PROGRESS_FILE)

        if _saves(save_elsewhere):
            return UserError(
                f'{full} Its {runner.iter:,} steps are saved in {folders[0] / PROGRESS_FILE}. Free '
                'some space, move that file into the work dir, and resume the run.'
            )
        for folder in folders:
            shutil.rmtree(folder)
    if runner.saved_step is None:
        return UserError(f'{full} Free some, or use a folder on another disk, and start again.')
    return UserError(
        f'{full} Its {PROGRESS_FILE} holds {runner.saved_step:,} of the {runner.iter:,} steps '
        'taken. Free some space, and resume the run.'
    )


def _saves(save: Any) -> bool:
    try:
        save()
    except (OSError, RuntimeError, SafetensorError):
        return False
    return True
