"""Merge maps of any width and scale into one matrix of a fixed width, as an FPN's laterals do."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

WIDTH = 768
# The spread below which a channel is not scaled up any further, over that of the mean channel.
_QUIET = 1e-3

Blocks = Callable[[], Iterable[np.ndarray]]
"""Starts a walk over the rows of one map, of which only one block is in memory at a time."""


def merge_maps(maps: Sequence[Blocks]) -> np.ndarray:
    """(points, at most ``WIDTH``) float32 with a total variance of one, equally from each map."""
    merged = np.concatenate([_leading_part(blocks, WIDTH // len(maps)) for blocks in maps], axis=1)
    merged /= np.float32(np.sqrt(len(maps)))
    return merged


def _leading_part(blocks: Blocks, width: int) -> np.ndarray:
    """The standardised channels, in about the span of their first principal components."""
    mean, scale = _standardisation(blocks)
    basis = None
    if len(mean) > width:
        # One power iteration from a random start, where an eigenproblem would cost channels^3.
        start = np.random.default_rng(0).standard_normal((len(mean), width), np.float32)
        power = np.zeros_like(start)
        for block in blocks():
            standard = (block - mean) * scale
            power += standard.T @ (standard @ start)
        basis = np.linalg.qr(power)[0]
    standards = ((block - mean) * scale for block in blocks())
    part = np.concatenate([rows if basis is None else rows @ basis for rows in standards])
    part /= np.float32(np.sqrt(np.einsum('nc,nc->n', part, part).mean()) or 1)
    return part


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
