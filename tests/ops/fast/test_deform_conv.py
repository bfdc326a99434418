import pytest
import torch
from mmcv.ops import DeformConv2dPack, ModulatedDeformConv2dPack

from mmdet_omdet.ops.fast import deform_conv


@pytest.mark.parametrize('kind', [DeformConv2dPack, ModulatedDeformConv2dPack])
@pytest.mark.parametrize(
    ('stride', 'dilation', 'groups', 'deform_groups'), [(1, 1, 1, 1), (2, 2, 4, 2)]
)
@torch.no_grad()
def test_it_equals_mmcvs(kind, stride, dilation, groups, deform_groups, monkeypatch):
    monkeypatch.setattr(deform_conv, '_CHUNK', 1000)
    torch.manual_seed(0)
    conv = kind(8, 12, 3, stride, dilation, dilation, groups, deform_groups)
    for weight in conv.parameters():
        weight.normal_(std=0.25)
    maps = torch.randn(2, 8, 9, 12)
    wanted = conv(maps)
    deform_conv.sample_by_rows(conv)
    monkeypatch.delattr(kind, 'forward')
    torch.testing.assert_close(conv(maps), wanted, rtol=1e-4, atol=1e-4)


@torch.no_grad()
def test_grouped_channels_last_weights_are_read_in_their_order():
    torch.manual_seed(0)
    conv = DeformConv2dPack(256, 256, 3, 1, 1, groups=32)
    maps = torch.randn(2, 256, 12, 20)
    wanted = conv(maps)
    deform_conv.sample_by_rows(conv.to(memory_format=torch.channels_last))
    torch.testing.assert_close(conv(maps), wanted, rtol=1e-4, atol=1e-4)
