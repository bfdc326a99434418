"""AdamW whose steps on weight matrices are orthogonalised, as in Muon (Jordan et al., 2024).

A new head's gradients are dominated by a few directions. Equal steps in all directions teach it
several times sooner. torch's own Muon takes no convolutions, and computes in bfloat16, which most
CPUs emulate hundreds of times slower.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

# Muon's odd polynomial in a singular value, which drives it from 0.003 or more to about one.
POLYNOMIAL, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# A matrix with fewer rows, such as a layer that gives a box, is left to AdamW.
FEWEST_ROWS = 16
# The root mean square of a matrix's step, over the rate. AdamW's is about the same.
STEP_SIZE = 0.2


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Takes AdamW's arguments. The first beta is also the matrices' Nesterov momentum.

    Args:
        orthogonal: Set it to False in ``paramwise_cfg`` for parameters that take plain AdamW.
    """

    def __init__(self, params: Iterable, orthogonal: bool = True, **options: Any) -> None:
        super().__init__(params, **options)
        self.defaults['orthogonal'] = orthogonal
        for group in self.param_groups:
            group.setdefault('orthogonal', orthogonal)
        # Or a GradScaler would leave unscaling, and skipping an overflow, to the fused kernel.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update the matrices, and leave all that still has a gradient to AdamW."""
        by_rows = defaultdict(list)
        for group in self.param_groups:
            for weight in group['params'] if group['orthogonal'] else ():
                if weight.grad is not None and (rows := len(_wide(weight))) >= FEWEST_ROWS:
                    by_rows[rows].append((weight, group))
        for alike in by_rows.values():
            directions = [self._direction(weight, group['betas'][0]) for weight, group in alike]
            factors = whitening([_wide(direction) for direction in directions])
            for (weight, group), direction, factor in zip(alike, directions, factors, strict=True):
                matrix = _wide(weight)
                length = group['lr'] * STEP_SIZE * matrix.shape[1] ** 0.5
                kept = 1 - group['lr'] * group['weight_decay']
                matrix.addmm_(factor, _wide(direction), beta=kept, alpha=-length)
        groups, self.param_groups = self.param_groups, _merged(self.param_groups)
        try:
            super().step()
        finally:
            self.param_groups = groups

    def _direction(self, weight: Tensor, momentum: float) -> Tensor:
        state, gradient, weight.grad = self.state[weight], weight.grad, None
        if not state:  # AdamW loads no state without a step.
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
        state['step'] += 1
        return state['exp_avg'].lerp_(gradient, 1 - momentum).lerp(gradient, 1 - momentum)


def whitening(matrices: Sequence[Tensor]) -> Tensor:
    """For n matrices of r rows, the (n, r, r) factors that make their rows about orthonormal.

    Newton-Schulz steps on the small Gram matrices give the same as on the wide matrices themselves.
    """
    grams = torch.stack([matrix @ matrix.T for matrix in matrices])
    if grams.is_cuda:  # TF32, if it is switched on, would make the iteration diverge.
        grams = grams.double()
    totals = grams.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-30
    grams, steps = grams / totals, []
    linear, cubic, quintic = POLYNOMIAL
    for left in reversed(range(ITERATIONS)):
        step = torch.baddbmm(grams, grams, grams, beta=cubic, alpha=quintic)
        step.diagonal(0, 1, 2).add_(linear)
        steps.append(step)
        if left:
            grams = step @ grams @ step
    return (reduce(torch.bmm, reversed(steps)) * totals.rsqrt()).to(matrices[0].dtype)


def _merged(groups: list[dict]) -> list[dict]:
    """``paramwise_cfg`` makes a group of each parameter, and AdamW fuses only within a group."""
    merged: dict[str, dict] = {}
    for group in groups:
        options: dict = dict(group, params=[])
        merged.setdefault(repr(options), options)['params'] += group['params']
    return list(merged.values())


def _wide(weight: Tensor) -> Tensor:
    """A view with a row for each output, or the transpose of that if it has fewer rows."""
    if weight.dim() == 4 and not weight.is_contiguous():
        weight = weight.permute(0, 2, 3, 1)
    matrix = weight.view(*weight.shape[:1] or (1,), -1)
    return matrix.T if len(matrix) > matrix.shape[1] else matrix
