import copy
from functools import partial

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from mmdet_omdet.ops.fast import winograd, winograd_layer
from mmdet_omdet.ops.fast.winograd_layer import use_winograd


def assert_near(ours, exact):
    assert ours.shape == exact.shape
    assert (ours - exact).abs().max() <= 5e-5 * (1 + exact.abs().max())


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 4), st.integers(1, 19), st.integers(1, 11)),
    outputs=st.integers(1, 4),
    tiles=st.sampled_from([1, 5, 30, 400]),
    values=st.sampled_from([1, 50, 1000]),
    layout=st.sampled_from([torch.contiguous_format, torch.channels_last]),
)
def test_results_and_gradients_are_those_of_conv2d(shape, outputs, tiles, values, layout):
    torch.manual_seed(0)
    maps, weight = (
        torch.randn(size).contiguous(memory_format=layout)
        for size in (shape, (outputs, shape[1], 3, 3))
    )
    bias, gradient = torch.randn(outputs), torch.randn(shape[0], outputs, *shape[2:])
    leaves = [part.double().requires_grad_() for part in (maps, weight, bias)]
    plain = F.conv2d(*leaves, padding=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(winograd, 'TILES_AT_ONCE', tiles)
        patch.setattr(winograd, 'KERNEL_VALUES_AT_ONCE', values)
        result = winograd.convolve(maps, weight, bias)
        gradients = winograd.gradients(gradient, maps, weight, (True, True, True))
    assert_near(result, plain)
    exact = torch.autograd.grad(plain, leaves, gradient.double())
    for ours, theirs in zip(gradients, exact, strict=True):
        assert_near(ours, theirs)


@pytest.fixture
def calls(monkeypatch):
    """Maps of any size take Winograd's way, and are counted."""
    for name in ('FEWEST_CELLS', 'FEWEST_VALUES'):
        monkeypatch.setattr(winograd_layer, name, 1)
    monkeypatch.setattr(winograd_layer, 'fewest_channels', lambda: 1)
    assert winograd_layer._works()
    made, convolve = [], winograd.convolve
    monkeypatch.setattr(winograd, 'convolve', lambda *args: made.append(1) or convolve(*args))
    return made


@pytest.mark.parametrize(
    ('options', 'suits'),
    [
        (dict(padding=1), True),
        (dict(padding=1, bias=False), True),
        (dict(padding=0), False),
        (dict(padding='same'), False),
        (dict(padding=1, stride=2), False),
        (dict(padding=1, groups=2), False),
        (dict(padding=2, dilation=2), False),
        (dict(padding=1, padding_mode='reflect'), False),
    ],
    ids=str,
)
def test_a_layer_learns_as_the_plain_one_does(options, suits, calls):
    torch.manual_seed(0)
    plain, maps = nn.Conv2d(4, 6, 3, **options), torch.randn(2, 4, 9, 7, requires_grad=True)
    quick = copy.deepcopy(plain)
    use_winograd(quick)

    def run(layer):
        result = layer(maps).relu_()
        return result, *torch.autograd.grad(result.square().sum(), [maps, *layer.parameters()])

    for ours, theirs in zip(run(copy.deepcopy(quick)), run(plain), strict=True):
        assert_near(ours, theirs)
    assert len(calls) == suits


def test_second_derivatives_are_those_of_the_plain_layer(calls):
    torch.manual_seed(0)
    plain, maps = nn.Conv2d(4, 6, 3, padding=1), torch.randn(2, 4, 9, 7, requires_grad=True)
    quick = copy.deepcopy(plain)
    use_winograd(quick)
    for layer in (plain, quick):
        (slope,) = torch.autograd.grad(layer(maps).square().sum(), maps, create_graph=True)
        slope.square().sum().backward()
    assert calls
    assert_near(quick.weight.grad, plain.weight.grad)


def test_tracing_and_autocast_get_torchs_own_convolution(calls):
    layer, maps = nn.Conv2d(4, 6, 3, padding=1), torch.randn(1, 4, 8, 8)
    use_winograd(layer)
    assert 'aten.conv2d' in str(torch.export.export(layer, (maps,)))
    with torch.autocast('cpu', torch.bfloat16):
        assert layer(maps).dtype == torch.bfloat16
    assert not calls


def test_it_steps_aside_if_its_sums_come_out_wrong(calls, monkeypatch):
    monkeypatch.setattr(winograd_layer, '_works', winograd_layer._works.__wrapped__)
    monkeypatch.setattr(F, 'embedding_bag', partial(doubled, F.embedding_bag))
    layer, maps = nn.Conv2d(4, 6, 3, padding=1), torch.randn(1, 4, 8, 8)
    wanted = layer(maps)
    use_winograd(layer)
    assert torch.equal(layer(maps), wanted)


def doubled(function, *args, **kwargs):
    return 2 * function(*args, **kwargs)


def test_training_works_after_inference_mode_on_the_same_size(calls):
    layer, maps = nn.Conv2d(2, 2, 3, padding=1), torch.ones(1, 2, 23, 29)
    use_winograd(layer)
    with torch.inference_mode():
        layer(maps)
    layer(maps).sum().backward()
    assert_near(layer.weight.grad[:, :, 1, 1], torch.full((2, 2), 23.0 * 29))
