import pytest
import torch
from torch import nn

from mmdet_omdet.ranking.features.folding import fold_batch_norms
from mmdet_omdet.zoo.network import Network
from mmdet_omdet.zoo.normalisation import Normalisation
from mmdet_omdet.zoo.probe import probe


class Block(nn.Module):
    def __init__(self, reads_twice):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)
        self.reads_twice = reads_twice
        for weight in (*self.norm.parameters(), self.norm.running_mean, self.norm.running_var):
            nn.init.uniform_(weight, 2, 3)

    def forward(self, pixels):
        maps = self.conv(pixels)
        return self.norm(maps) + maps * self.reads_twice


@pytest.mark.parametrize('reads_twice', [False, True])
@torch.no_grad()
def test_a_norm_is_folded_only_where_that_changes_nothing(reads_twice):
    torch.manual_seed(0)
    network = Network(Block(reads_twice).eval(), None, Normalisation(), False)
    pixels = torch.randn(1, 3, 8, 8)
    before = network(pixels)
    fold_batch_norms(network, probe(network))
    torch.testing.assert_close(network(pixels), before)
    assert isinstance(network.backbone.norm, nn.BatchNorm2d) == reads_twice
