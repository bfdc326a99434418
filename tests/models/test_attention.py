import pytest
import torch
import torch.nn.functional as F

from mmdet_omdet.models.attention import cross_attention, self_attention
from mmdet_omdet.models.text_encoder import TextEncoder


@pytest.fixture
def attention():
    torch.manual_seed(0)
    module = torch.nn.MultiheadAttention(16, 2, batch_first=True)
    for parameter in module.parameters():
        parameter.data.normal_(std=0.3)
    return module


def assert_same_with_gradients(found, expected, attention):
    torch.testing.assert_close(found, expected)
    weights = list(attention.parameters())
    ours, theirs = (torch.autograd.grad(out.sin().sum(), weights) for out in (found, expected))
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_self_attention_is_torchs(attention):
    tokens, padding = torch.randn(3, 5, 16), torch.arange(5) >= torch.tensor([[5], [1], [3]])
    expected, _ = attention(tokens, tokens, tokens, padding)
    assert_same_with_gradients(self_attention(attention, tokens, padding), expected, attention)


def test_cross_attention_is_torchs(attention):
    queries, tokens = torch.randn(3, 2, 16), torch.randn(3, 5, 16)
    expected, _ = attention(queries, tokens, tokens)
    assert_same_with_gradients(cross_attention(attention, queries, tokens), expected, attention)


def test_frozen_weights_are_not_copied_for_every_token(attention):
    tokens, padding = torch.randn(2, 50, 16), torch.zeros(2, 50, dtype=torch.bool)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        self_attention(attention.requires_grad_(False), tokens, padding)
    products = {event.name for event in profile.events() if event.name.endswith('mm')}
    assert products == {'aten::addmm'}


def test_the_task_layer_is_torchs_transformer_layer_and_ignores_the_padding():
    torch.manual_seed(0)
    branch = TextEncoder(None, dim=16, num_heads=2, tower_dim=8).task_branch
    features, padding = torch.randn(3, 5, 8), torch.arange(5) >= torch.tensor([[5], [1], [3]])
    for own, row, is_padding in zip(branch(features, padding), features, padding, strict=True):
        alone = branch.layer(branch.projection(F.normalize(row[None, ~is_padding], dim=-1)))
        torch.testing.assert_close(own[~is_padding], alone[0])


def test_the_label_layer_is_torchs_transformer_layer_on_each_label_alone():
    torch.manual_seed(0)
    branch = TextEncoder(None, dim=16, num_heads=2, tower_dim=8).label_branch
    branch.layer.self_attn.in_proj_bias.data.normal_()
    features = torch.randn(3, 5, 8)
    alone = branch.layer(branch.projection(F.normalize(features, dim=-1)).view(15, 1, 16))
    torch.testing.assert_close(branch(features), alone.view(3, 5, 16))
