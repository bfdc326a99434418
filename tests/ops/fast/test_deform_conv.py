import pytest
import torch
from torch.nn import functional as F
from torchvision.ops import deform_conv2d

from mmdet_omdet.ops.fast import deform_conv
from mmdet_omdet.ops.fast.fused_conv import FusedConv, Geometry


@pytest.mark.parametrize('is_modulated', [False, True])
@pytest.mark.parametrize(
    ('stride', 'dilation', 'groups', 'deform_groups'), [(1, 1, 1, 1), (2, 2, 4, 2)]
)
def test_it_equals_torchvisions(is_modulated, stride, dilation, groups, deform_groups, monkeypatch):
    monkeypatch.setattr(deform_conv, '_CHUNK', 1000)
    torch.manual_seed(0)
    count = 9 * deform_groups
    maps, weight, bias = (
        torch.randn(2, 8, 9, 12),
        torch.randn(12, 8 // groups, 3, 3),
        torch.randn(12),
    )
    predictor = torch.randn(count * (2 + is_modulated), 8, 3, 3) / 4
    shape = ((stride,) * 2, (dilation,) * 2, (dilation,) * 2)

    predicted = F.conv2d(maps, predictor, None, *shape)
    mask = predicted[:, 2 * count :].sigmoid() if is_modulated else None
    wanted = deform_conv2d(maps, predicted[:, : 2 * count], weight, bias, *shape, mask)

    offsets = FusedConv(predictor, torch.zeros(len(predictor)), Geometry(*shape), relu=False)
    conv = deform_conv.DeformConv(
        weight, bias, Geometry(*shape, groups), False, offsets, deform_groups
    )
    torch.testing.assert_close(conv(maps), wanted, rtol=1e-4, atol=1e-4)
