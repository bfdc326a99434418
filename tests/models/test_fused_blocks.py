import copy

import pytest
import torch
from mmdet.models.backbones import ResNet

from mmdet_omdet.models.backbone import TimmBackbone
from mmdet_omdet.models.fused_blocks import fold_for_good, fuse_blocks
from mmdet_omdet.ops.fast import winograd

DEVICES = [
    'cpu',
    pytest.param('cuda', marks=pytest.mark.skipif(not torch.cuda.is_available(), reason='no GPU')),
]
# Each with the number of BatchNorms that must stay.
BACKBONES = {
    'mmdet 18': (
        lambda: ResNet(18, num_stages=2, strides=(1, 2), dilations=(1, 2), out_indices=[1]),
        0,
    ),
    'mmdet 50': (
        lambda: ResNet(50, num_stages=1, strides=(2,), dilations=(1,), out_indices=[0]),
        0,
    ),
    'timm': (lambda: TimmBackbone('resnet18', (1, 2), False), 0),
    'timm, pooling shortcut': (lambda: TimmBackbone('resnet18d', (2,), False), 6),
    'timm, shortcut of three': (lambda: TimmBackbone('resnet26d', (1,), False), 3),
    'timm, squeeze and excite': (lambda: TimmBackbone('seresnet18', (1,), False), 5),
}


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('name', BACKBONES)
@pytest.mark.parametrize('fewest', [1, 10**9], ids=['winograd', 'direct'])
def test_maps_and_gradients_are_those_of_the_plain_backbone(name, device, fewest, monkeypatch):
    for limit in ('FEWEST_CHANNELS', 'FEWEST_CELLS', 'FEWEST_VALUES'):
        monkeypatch.setattr(winograd, limit, fewest)
    monkeypatch.setattr(torch.backends.cudnn, 'allow_tf32', False)
    torch.manual_seed(0)
    build, kept_norms = BACKBONES[name]
    plain = build().to(device, memory_format=torch.channels_last)
    plain.train()
    for tensor in plain.state_dict().values():
        if tensor.dim() == 1:
            tensor.uniform_(0.2, 1)
    fused = copy.deepcopy(plain)
    fuse_blocks(fused)
    images = torch.randn(2, 3, 40, 56, device=device).contiguous(memory_format=torch.channels_last)

    def run(model):
        level = model(images)[-1]
        return level, *torch.autograd.grad(level.square().mean(), list(model.parameters()))

    expected = run(plain)
    for ours, theirs in zip(run(fused), expected, strict=True):
        assert (ours - theirs).norm() <= 2e-3 * theirs.norm()
    fold_for_good(fused)
    torch.testing.assert_close(fused(images)[-1], expected[0], atol=1e-4, rtol=1e-3)
    assert sum(isinstance(m, torch.nn.BatchNorm2d) for m in fused.modules()) == kept_norms


def test_a_batch_norm_that_learns_its_statistics_is_not_folded():
    plain = TimmBackbone('resnet18', (1,), False, norm_eval=False).train()
    fused = copy.deepcopy(plain)
    fuse_blocks(fused)
    images = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(fused(images), plain(images))
    torch.testing.assert_close(fused.state_dict(), plain.state_dict())
