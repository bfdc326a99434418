import copy

import pytest
import torch
from mmdet.models.backbones import ResNet, ResNeXt
from torch import nn
from torch.nn import functional as F

from mmdet_omdet.models.backbone import TimmBackbone
from mmdet_omdet.ops.fast import resnet
from mmdet_omdet.ops.fast.rewrites import Prediction, accelerate

DEVICES = [
    'cpu',
    pytest.param('cuda', marks=pytest.mark.skipif(not torch.cuda.is_available(), reason='no GPU')),
]
ONE_STAGE = dict(depth=50, num_stages=1, strides=(2,), dilations=(1,), out_indices=[0])
DEFORMABLE = dict(dcn=dict(type='DCN'), stage_with_dcn=[True])
# Each with the number of BatchNorms that must stay, and of the kernels that cuDNN can fuse.
BACKBONES = {
    'mmdet 18': (lambda: ResNet(**ONE_STAGE | dict(depth=18)), 0, 4),
    'mmdet 50': (lambda: ResNet(**ONE_STAGE), 0, 9),
    'mmdet, grouped': (lambda: ResNeXt(32, **ONE_STAGE), 0, 6),
    'mmdet, deformable': (lambda: ResNet(**ONE_STAGE, **DEFORMABLE), 0, 6),
    'timm, pooling shortcut': (lambda: TimmBackbone('resnet18d', (2,), False), 3, 8),
    'timm, squeeze and excite': (lambda: TimmBackbone('seresnet18', (1,), False), 0, 0),
}


@pytest.fixture
def cudnn_calls(monkeypatch):
    """A CPU stands in for cuDNN's two kernels."""
    calls = []

    def add_relu(maps, weight, residual, alpha, bias, *geometry):
        calls.append(1)
        return (F.conv2d(maps, weight, bias, *geometry) + alpha * residual).relu()

    monkeypatch.setattr(torch, 'cudnn_convolution_add_relu', add_relu)
    monkeypatch.setattr(torch, 'cudnn_convolution_relu', lambda x, w, *a: add_relu(x, w, 0, 0, *a))
    monkeypatch.setattr(resnet, '_has_cudnn', resnet._works.__wrapped__)
    return calls


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('name', BACKBONES)
@torch.no_grad()
def test_folded_and_fused_blocks_give_the_plain_maps(name, device, request, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)
    calls = request.getfixturevalue('cudnn_calls') if device == 'cpu' else None
    torch.manual_seed(0)
    build, kept_norms, fused_kernels = BACKBONES[name]
    plain = build().to(device, memory_format=torch.channels_last)
    plain.eval()
    for tensor in plain.state_dict().values():
        if tensor.dim() == 1:
            tensor.uniform_(0.2, 1)
    images = torch.randn(2, 3, 40, 56, device=device).contiguous(memory_format=torch.channels_last)
    fast, expected = copy.deepcopy(plain), plain(images)

    accelerate(fast, Prediction(torch.float32))
    assert sum(isinstance(module, nn.BatchNorm2d) for module in fast.modules()) == kept_norms
    torch.testing.assert_close(fast(images), expected, atol=1e-4, rtol=1e-3)
    resnet.fuse_with_cudnn(fast)
    checks = len(calls or ())
    torch.testing.assert_close(fast(images), expected, atol=1e-4, rtol=1e-3)
    assert calls is None or len(calls) - checks == fused_kernels


def test_a_kernel_that_forgets_the_residual_is_not_used(cudnn_calls, monkeypatch):
    backbone = TimmBackbone('resnet18', (1,), False).eval()
    accelerate(backbone, Prediction(torch.float32))
    monkeypatch.setattr(
        torch,
        'cudnn_convolution_add_relu',
        lambda x, w, residual, alpha, *rest: torch.cudnn_convolution_relu(x, w, *rest),
    )
    resnet.fuse_with_cudnn(backbone)
    cudnn_calls.clear()
    backbone(torch.randn(1, 3, 32, 32))
    assert not cudnn_calls


def test_a_batch_norm_that_learns_its_statistics_is_not_folded():
    plain = TimmBackbone('resnet18', (1,), False, norm_eval=False).train()
    fast = copy.deepcopy(plain)
    resnet.fold_resnets(fast)
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(fast(images), plain(images))
    torch.testing.assert_close(fast.state_dict(), plain.state_dict())
