import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmcv.cnn.bricks.transformer import FFN
from timm.layers import Mlp
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune

from mmdet_omdet.ops.fast.packed_linear import pack_linear_layers

TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 3e-2}


def packed(network):
    network = copy.deepcopy(network).requires_grad_(False).eval()
    pack_linear_layers(network)
    return network


@given(
    st.lists(st.integers(0, 5), max_size=3),
    st.integers(1, 70),
    st.integers(1, 70),
    st.booleans(),
    st.sampled_from(list(TOLERANCES)),
)
def test_a_layer_gives_the_product_for_rows_of_any_shape_and_layout(
    shape, inputs, outputs, has_bias, dtype
):
    torch.manual_seed(0)
    layer = nn.Linear(inputs, outputs, has_bias, dtype=dtype)
    fast = packed(layer)
    plain = torch.randn(*shape, inputs, dtype=dtype)
    transposed = torch.randn(inputs, *shape, dtype=dtype).movedim(0, -1)
    sliced = torch.randn(*shape, 2 * inputs + 1, dtype=dtype)[..., 1::2]
    for rows in (plain, transposed, sliced):
        expected = copy.deepcopy(layer).double()(rows.double())
        torch.testing.assert_close(fast(rows).double(), expected, atol=TOLERANCES[dtype], rtol=0)


@pytest.mark.parametrize(
    'build',
    [
        lambda: Mlp(8, 24),
        lambda: Mlp(8, 24, act_layer=lambda: nn.GELU('tanh')),
        lambda: Mlp(8, 24, act_layer=nn.SiLU),
        lambda: FFN(8, 24),
    ],
)
def test_a_perceptron_keeps_its_activation(build):
    torch.manual_seed(0)
    network, rows = build(), 3 * torch.randn(2, 50, 8)
    fast = packed(network)
    torch.testing.assert_close(fast(rows), network(rows))
    assert all(weight.is_mkldnn for weight in fast.parameters() if weight.dim() == 2)


def test_layers_that_are_used_in_another_way_are_left_alone():
    class Doubled(nn.Linear):
        def forward(self, rows):
            return 2 * super().forward(rows)

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.doubled, self.read = Doubled(4, 4), nn.Linear(4, 4)
            self.pruned = prune.l1_unstructured(nn.Linear(4, 4).requires_grad_(False), 'weight', 8)

        def forward(self, rows):
            return F.linear(self.doubled(self.pruned(self.pruned(rows))), self.read.weight)

    network, rows = Network(), torch.randn(3, 4)
    torch.testing.assert_close(packed(network)(rows), network(rows))
