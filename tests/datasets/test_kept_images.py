import random
from unittest import mock

import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope
from support import layouts

from mmdet_omdet.datasets import kept_images, transforms
from mmdet_omdet.datasets.dataset import OmDetDataset
from mmdet_omdet.formats import load_image

LOAD, TASK, PACK = (dict(type=name) for name in ('LoadRecord', 'TaskSampler', 'PackDetInputs'))
RESIZE = dict(type='Resize', scale=(48, 48), keep_ratio=True)
# Both change their input in place.
AUGMENT = [dict(type='YOLOXHSVRandomAug'), dict(type='TextSafeFlip', prob=0.5)]


@pytest.fixture
def epochs(tmp_path, monkeypatch):
    """Four epochs of three images, and how often one was decoded."""
    data = str(layouts.yolo(tmp_path))
    monkeypatch.setattr(kept_images, '_keepers', set())

    def run(*steps, **options):
        monkeypatch.setattr(transforms, 'load_image', load := mock.Mock(wraps=load_image))
        with DefaultScope.overwrite_default_scope('mmdet'):
            dataset = OmDetDataset([*steps, PACK], path=data, **options)
        random.seed(0), np.random.seed(0)
        return [dataset[index % 3] for index in range(12)], load.call_count

    return run


def test_kept_images_give_the_samples_of_the_plain_pipeline(epochs):
    kept, decoded = epochs(LOAD, TASK, RESIZE, *AUGMENT)
    plain, always = epochs(LOAD, TASK, RESIZE, *AUGMENT, test_mode=True)
    assert (decoded, always) == (3, 12)
    for ours, theirs in zip(kept, plain, strict=True):
        assert torch.equal(ours['inputs'], theirs['inputs'])
        assert str(ours['data_samples'].to_dict()) == str(theirs['data_samples'].to_dict())


def test_nothing_is_kept_after_a_random_step(epochs):
    assert epochs(LOAD, AUGMENT[1], RESIZE)[1] == 12


def test_memory_is_bounded(epochs, monkeypatch):
    monkeypatch.setattr(kept_images, 'MOST_BYTES', 2 * 32 * 48 * 3)
    assert epochs(LOAD, RESIZE)[1] == 2 + 4
