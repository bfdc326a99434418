import pytest
import torch
from torch.nn import functional as F

from mmdet_omdet.ops.fast.fused_conv import FusedConv, Geometry


@pytest.mark.parametrize('may_fuse', [False, True])
@pytest.mark.parametrize('relu', [False, True])
@pytest.mark.parametrize('has_residual', [False, True])
def test_it_equals_the_separate_steps(may_fuse, relu, has_residual):
    torch.manual_seed(0)
    maps, weight, bias = torch.randn(2, 8, 9, 7), torch.randn(6, 4, 3, 3), torch.randn(6)
    wanted = F.conv2d(maps, weight, bias, (2, 1), (1, 2), (1, 2), 2)
    residual = torch.randn_like(wanted, memory_format=torch.channels_last) if has_residual else None
    wanted = wanted + residual if has_residual else wanted

    conv = FusedConv(weight, bias, Geometry((2, 1), (1, 2), (1, 2), 2), relu)
    conv.is_fused &= may_fuse
    got = conv(maps.contiguous(memory_format=torch.channels_last), residual)
    torch.testing.assert_close(got, wanted.relu() if relu else wanted, rtol=1e-4, atol=1e-4)
