import numpy as np
import pytest
import torch
from mmdet.registry import DATASETS
from mmengine import DefaultScope
from support.tiny_zoo import write_target

from mmdet_omdet.apis.sizes import set_size
from mmdet_omdet.datasets.transforms import IfTimeAllows
from mmdet_omdet.finetuning.recipe import training_config
from mmdet_omdet.finetuning.target import TrainingData
from mmdet_omdet.zoo.entries import ZooEntry

SQUARE = ('yolox/yolox_s_8xb8-300e_coco', 'rtmdet/rtmdet_tiny_8xb32-300e_coco', 'ssd/ssd300_coco')


@pytest.fixture(scope='module')
def steps_for(tmp_path_factory):
    folder = tmp_path_factory.mktemp('augmented')
    data = TrainingData(str(write_target(folder, 8, ('thing',))), None, ('thing',), (96, 64), 5)
    torch.save(dict.fromkeys(['backbone.x', 'bbox_head.x'], torch.zeros(1)), folder / 'any.pth')

    def steps_for(name):
        entry = ZooEntry('own', f'mmdet::{name}.py', str(folder / 'any.pth'))
        config = training_config(entry, data).train_dataloader.dataset
        set_size(config.pipeline, 128)
        with DefaultScope.overwrite_default_scope('mmdet'):
            dataset = DATASETS.build(config)
        steps = dataset.datasets[0].pipeline.transforms
        return dataset, [step for step in steps if isinstance(step, IfTimeAllows)]

    return steps_for


@pytest.mark.parametrize('name', [*SQUARE, 'detr/detr_r50_8xb2-150e_coco'])
def test_a_detectors_own_augmentation_works_at_the_size_of_the_run(name, steps_for):
    np.random.seed(0)
    dataset, (step,) = steps_for(name)
    step.is_on = True
    samples = [dataset[index % 8] for index in range(24)]
    boxes = [sample['data_samples'].gt_instances.bboxes.tensor for sample in samples]
    assert len({own.sum().item() for own in boxes}) > 16  # Mirroring alone gives no more.
    assert max(max(sample['data_samples'].img_shape) for sample in samples[8:]) <= 128
    assert max(own.max() for own in boxes[8:] if len(own)) <= 128


def test_a_detector_that_only_mirrors_gets_no_further_step(steps_for):
    assert not steps_for('retinanet/retinanet_r50_fpn_1x_coco')[1]
