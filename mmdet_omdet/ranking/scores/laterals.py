"""Merge maps of any width and scale into one matrix of a fixed width, as an FPN's laterals do."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

WIDTH = 768
# The spread below which a channel is not scaled up any further, over that of the mean channel.
_QUIET = 1e-3

Blocks = Callable[[], Iterable[np.ndarray]]
"""Starts a walk over the rows of one map, of which only one block is in memory at a time."""


def merge_maps(maps: Sequence[Blocks]) -> np.ndarray:
    """(points, at most ``WIDTH``), of each map's standardised channels or their leading part."""
    parts = []
    for blocks in maps:
        mean, directions = leading_directions(blocks, WIDTH // len(maps), rounds=1)
        parts.append(np.concatenate([(block - mean) @ directions for block in blocks()]))
    return balanced(parts)


def balanced(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The float32 parts side by side, centred, with equal shares of a total variance of one."""
    merged = np.concatenate(parts, axis=1)
    for part in np.split(merged, np.cumsum([part.shape[1] for part in parts])[:-1], axis=1):
        part -= part.mean(axis=0, dtype=np.float64).astype(np.float32)
        part /= np.float32(np.sqrt(len(parts) * np.einsum('nc,nc->n', part, part).mean()) or 1)
    return merged


def leading_directions(blocks: Blocks, width: int, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the matrix that standardises the channels and keeps about the span of their
    first ``width`` principal components. Nearly equal rows give a nearly equal matrix."""
    mean, scale = _standardisation(blocks)
    if len(mean) <= width:
        return mean, np.diag(scale)
    # Power iterations from a random start, where an eigenproblem would cost channels^3.
    basis = np.random.default_rng(0).standard_normal((len(mean), width), np.float32)
    for _ in range(rounds):
        power = np.zeros_like(basis)
        for block in blocks():
            standard = (block - mean) * scale
            power += standard.T @ (standard @ basis)
        basis, triangle = np.linalg.qr(power)
        basis *= np.copysign(1, triangle.diagonal())
    return mean, scale[:, None] * basis


def _standardisation(blocks: Blocks) -> tuple[np.ndarray, np.ndarray]:
    totals = sum(_powers(block.astype(np.float64)) for block in blocks())
    _, mean, square = np.divide(totals, np.asarray(totals)[0])
    spread = np.sqrt((square - mean**2).clip(min=0))
    # A constant channel varies by rounding alone, which must not become a feature.
    varies = spread > 1e-5 * np.abs(mean)
    scale = varies / (spread + (_QUIET * spread.mean() or 1))
    return mean.astype(np.float32), scale.astype(np.float32)


def _powers(block: np.ndarray) -> np.ndarray:
    counts = np.full(block.shape[1], len(block))
    return np.stack([counts, block.sum(axis=0), np.einsum('nc,nc->c', block, block)])
