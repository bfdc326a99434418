import copy

import numpy as np
import pytest
import torch
from torch import nn

from mmdet_omdet.engine.optimiser import MuonAdamW, whitening

OPTIONS = dict(lr=0.01, betas=(0.9, 0.98), weight_decay=0.1)


def orthogonalised(matrix):
    """Five rounds of Muon's polynomial on the singular values."""
    left, values, right = np.linalg.svd(matrix.double().numpy(), full_matrices=False)
    values = values / np.linalg.norm(values)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    return torch.from_numpy(left * values @ right).float()


@pytest.mark.parametrize('seed', range(5))
def test_whitening_acts_on_the_singular_values_alone_at_any_scale_and_rank(seed):
    torch.manual_seed(seed)
    full, thin = torch.randn(24, 200), torch.randn(24, 3) @ torch.randn(3, 50)
    matrices = [1e-8 * full, 1e4 * thin, torch.logspace(0, -4, 24)[:, None] * full]
    for matrix, factor in zip(matrices, whitening(matrices), strict=True):
        torch.testing.assert_close(factor @ matrix, orthogonalised(matrix), atol=2e-3, rtol=0)


@pytest.mark.parametrize('layout', [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize('shape', [(16, 8, 3, 3), (40, 16, 1, 1), (20, 64, 1, 1)])
def test_matrices_take_orthogonal_nesterov_steps(shape, layout):
    torch.manual_seed(0)
    weight = nn.Parameter(torch.randn(shape).contiguous(memory_format=layout))
    optimiser = MuonAdamW([weight], **OPTIONS)
    expected, momentum = weight.detach().flatten(1).clone(), 0
    for _ in range(3):
        weight.grad = gradient = torch.randn_like(weight)
        optimiser.step()
        momentum = 0.9 * momentum + gradient.flatten(1)
        direction = orthogonalised(gradient.flatten(1) + 0.9 * momentum)
        expected = 0.999 * expected - 0.01 * 0.2 * max(expected.shape) ** 0.5 * direction
    torch.testing.assert_close(weight.detach().flatten(1), expected)


def test_vectors_thin_matrices_and_excepted_groups_take_adamws_steps():
    torch.manual_seed(0)
    ours = [nn.Parameter(torch.randn(shape)) for shape in [(), (64,), (4, 64), (32, 32)]]
    theirs = copy.deepcopy(ours)
    groups = [dict(params=ours[:3]), dict(params=ours[3:], orthogonal=False)]
    optimisers = MuonAdamW(groups, **OPTIONS), torch.optim.AdamW(theirs, **OPTIONS)
    for _ in range(3):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = other.grad = torch.randn_like(own)
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours, theirs)


def test_groups_keep_their_own_rates_and_their_places():
    torch.manual_seed(0)
    ours = [nn.Parameter(torch.randn(8)) for _ in range(3)]
    theirs = copy.deepcopy(ours)
    optimisers = [
        kind([dict(params=[p], lr=rate) for p, rate in zip(own, (0.1, 0.5, 0.1), strict=True)])
        for kind, own in ((MuonAdamW, ours), (torch.optim.AdamW, theirs))
    ]
    for own, other in zip(ours, theirs, strict=True):
        own.grad = other.grad = torch.randn(8)
    for optimiser in optimisers:
        optimiser.step()
    torch.testing.assert_close(ours, theirs)
    assert [g['params'] for g in optimisers[0].state_dict()['param_groups']] == [[0], [1], [2]]


def test_a_gradient_of_zeros_moves_nothing():
    weight = nn.Parameter(torch.ones(16, 16))
    weight.grad = torch.zeros(16, 16)
    MuonAdamW([weight], weight_decay=0).step()
    assert weight.eq(1).all()


def test_a_step_that_overflows_under_a_grad_scaler_is_skipped():
    weight, scaler = nn.Parameter(torch.ones(16, 16)), torch.amp.GradScaler('cpu')
    scaler.scale((1e38 * weight).sum()).backward()
    scaler.step(MuonAdamW([weight], fused=True))
    assert weight.eq(1).all()
