import pytest
import torch

from mmdet_omdet.errors import UserError
from mmdet_omdet.models.pretrained_pyramid import PretrainedPyramid
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.loading import load_network


@pytest.mark.parametrize(
    'name',
    [
        'facebook/detr-resnet-50',
        'microsoft/swin-tiny-patch4-window7-224',
        'google/owlvit-base-patch32',
    ],
)
def test_a_hub_model_gives_three_levels_and_gets_gradients(name):
    pyramid = PretrainedPyramid(hf=name).train()
    levels = pyramid(torch.randn(2, 3, 64, 96))
    sizes = [(8, 12), (4, 6), (2, 3)]
    assert [level.shape for level in levels] == [(2, 256, *size) for size in sizes]
    levels[0].square().mean().backward()
    reached = [weight for weight in pyramid.pretrained.parameters() if weight.grad is not None]
    assert sum(weight.numel() for weight in reached) > 20e6
    assert not any(module.training for module in pyramid.pretrained.modules())


def test_of_a_vits_outputs_the_last_is_read():
    backbone = dict(type='TimmBackbone', name='test_vit', out_indices=(0, 1, 2), pretrained=False)
    backbone['options'] = dict(dynamic_img_size=True)
    assert [tap.origin for tap in PretrainedPyramid(backbone=backbone).taps] == [2] * 3
    with pytest.raises(UserError, match='takes no deepest=False'):
        PretrainedPyramid(backbone=backbone, deepest=False)


def test_patches_that_leave_a_margin_are_resized_to_where_they_lie(monkeypatch):
    pyramid = PretrainedPyramid(hf='facebook/dinov2-small')

    def rows_of_patches(_, pixels):
        return [torch.nn.functional.avg_pool2d(pixels, 14)] * 12

    monkeypatch.setattr(type(pyramid.network), '__call__', rows_of_patches)
    rows = (torch.arange(96.0) + 0.5)[:, None].expand(1, 3, 96, 32)
    for level, stride in zip(pyramid._levels(rows), (8, 16, 32), strict=True):
        centres = (torch.arange(96 // stride) + 0.5) * stride
        assert level.shape[2:] == (96 // stride, 32 // stride)
        inside = (centres > 7) & (centres < 77)
        torch.testing.assert_close(level[0, 0, inside, 0], centres[inside])


def test_a_declared_stride_counts_and_not_the_number_of_padded_patches(monkeypatch):
    network = load_network(ZooEntry('resnet', timm='resnet18.a1_in1k'))
    network.backbone, network.strides = torch.nn.Conv2d(3, 8, 14, 14, padding=7), [14]
    monkeypatch.setattr('mmdet_omdet.models.pretrained_pyramid.load_network', lambda *_: network)
    assert PretrainedPyramid(timm='padded', strides=(16,)).taps[0].stride == 14
