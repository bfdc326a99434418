import copy
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmcv.cnn.bricks.transformer import FFN
from timm.layers import Mlp
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune

from mmdet_omdet.ops.fast import packed_linear
from mmdet_omdet.ops.fast.packed_linear import pack_linear_layers

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason='no oneDNN')
TOLERANCES = {torch.float32: 1e-5}
if torch.backends.cpu.get_cpu_capability() == 'AVX512':
    TOLERANCES[torch.bfloat16] = 3e-2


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
    assert fast.weight.is_mkldnn


@pytest.mark.parametrize(
    'build',
    [
        lambda: Mlp(8, 24),
        lambda: Mlp(8, 24, act_layer=lambda: nn.GELU('tanh')),
        lambda: Mlp(8, 24, act_layer=nn.SiLU),
        lambda: FFN(8, 24),
    ],
)
def test_a_perceptron_keeps_its_activation(build, monkeypatch):
    monkeypatch.setattr(packed_linear, 'get_cpu_capability', lambda: 'AVX512')
    torch.manual_seed(0)
    network, rows = build(), 3 * torch.randn(2, 50, 8)
    fast = packed(network)
    torch.testing.assert_close(fast(rows), network(rows))
    assert [weight.is_mkldnn for weight in fast.parameters() if weight.dim() == 2] == [True, True]


def test_layers_that_are_used_in_another_way_are_left_alone():
    class Doubled(nn.Linear):
        def forward(self, rows):
            return 2 * super().forward(rows)

    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.doubled, self.read, self.plain = Doubled(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
            self.pruned = prune.l1_unstructured(nn.Linear(4, 4).requires_grad_(False), 'weight', 8)

        def forward(self, rows):
            rows = self.pruned(self.pruned(self.plain(rows)))
            return F.linear(self.doubled(rows), self.read.weight)

    network, rows = Network(), torch.randn(3, 4)
    fast = packed(network)
    torch.testing.assert_close(fast(rows), network(rows))
    assert [name for name, weight in fast.named_parameters() if weight.is_mkldnn] == [
        'plain.weight'
    ]


@pytest.mark.parametrize('fault', ['missing', 'other arguments', 'wrong numbers', 'wrong shape'])
def test_it_steps_aside_where_a_new_torch_breaks_its_kernel(fault, monkeypatch):
    kernels = torch.ops.mkldnn
    broken = SimpleNamespace(_reorder_linear_weight=kernels._reorder_linear_weight)
    if fault != 'missing':
        broken._linear_pointwise = {
            'other arguments': lambda rows, weight: rows,
            'wrong numbers': lambda x, w, _, *rest: kernels._linear_pointwise(x, w, None, *rest),
            'wrong shape': lambda *args: kernels._linear_pointwise(*args)[None],
        }[fault]
    monkeypatch.setattr(torch.ops, 'mkldnn', broken)
    monkeypatch.setattr(packed_linear, '_works', packed_linear._works.__wrapped__)
    network, rows = Mlp(8, 24), torch.randn(3, 8)
    assert torch.equal(packed(network)(rows), network(rows))
