import pytest
import torch
from torch import nn

from mmdet_omdet.ops.fast.batch_norm import fold_traced_pairs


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


@pytest.mark.parametrize(('reads_twice', 'is_watched'), [(0, 0), (1, 0), (0, 1)])
@torch.no_grad()
def test_a_norm_is_folded_only_where_that_changes_nothing(reads_twice, is_watched):
    torch.manual_seed(0)
    block, pixels = Block(reads_twice).eval(), torch.randn(1, 3, 8, 8)
    before = block(pixels)
    fold_traced_pairs(block, lambda: [block(pixels)], [block.norm] * is_watched)
    torch.testing.assert_close(block(pixels), before)
    assert isinstance(block.norm, nn.BatchNorm2d) == (reads_twice or is_watched)
