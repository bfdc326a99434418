"""The maximum evidence of a Bayesian linear model (Eq. 2), from F'F, F'Y and Y'Y alone.

With ridge = alpha / beta, the best beta has a closed form, and the evidence per target entry is

    -1/2 log(2 pi e R / entries) - 1/(2 n) sum_i log(1 + s_i / ridge),
    R = Y'Y - sum_i z_i^2 / (s_i + ridge),

where s are the eigenvalues of F'F, and z is F'Y in its eigenbasis. That leaves one variable.
"""

from dataclasses import dataclass

import numpy as np

# Relative to the largest eigenvalue. Without the lower bound the evidence diverges on duplicate
# rows; at the upper one the model has become pure noise.
RIDGES = np.logspace(-10, 8, 18 * 10 + 1)
BISECTIONS = 28


@dataclass(frozen=True)
class Spectrum:
    """F'F of ``count`` objects, as ``scale * vectors @ diag(values) @ vectors.T``."""

    values: np.ndarray
    vectors: np.ndarray
    scale: float
    count: int

    @classmethod
    def of(cls, gram: np.ndarray, count: int) -> 'Spectrum':
        values, vectors = np.linalg.eigh(gram)
        # F has no more than ``count`` non-zero singular values; the rest is rounding.
        values, vectors = values[-count:].clip(min=0), vectors[:, -count:]
        scale = float(values[-1]) or 1.0
        return cls(values / scale, vectors, scale, count)

    def separate_evidence(self, cross: np.ndarray, squares: np.ndarray) -> float:
        """Mean over target columns, each with its own alpha and beta.

        Args:
            cross: (columns, features) Y'F.
            squares: (columns,) sums of squares. A column of zeros says nothing and is left out.
        """
        used = squares > 0
        evidence, _ = self._maximise(self._project(cross[used]) ** 2, squares[used], 1)
        return float(evidence.mean())

    def joint_evidence(self, cross: np.ndarray, squares: np.ndarray) -> tuple[float, np.ndarray]:
        """The evidence with one alpha and beta for all columns, and m as (columns, features)."""
        projected = self._project(cross)
        energy = (projected**2).sum(axis=0, keepdims=True)
        evidence, ridge = self._maximise(energy, squares.sum(keepdims=True), len(cross))
        weights = (projected / (self.values + ridge)) @ self.vectors.T / np.sqrt(self.scale)
        return float(evidence[0]), weights

    def _project(self, cross: np.ndarray) -> np.ndarray:
        return cross @ self.vectors / np.sqrt(self.scale)

    def _maximise(
        self, energy: np.ndarray, squares: np.ndarray, columns: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Evidence and ridge for each row of ``energy`` (z^2, summed over ``columns`` columns)."""
        # A grid first, since the evidence can have several peaks and a fixed point finds just one.
        explained = (1 / (self.values + RIDGES[:, None])) @ energy.T
        best = self._evidence(RIDGES[:, None], squares - explained, columns).argmax(axis=0)
        low = RIDGES[np.maximum(best - 1, 0)]
        high = RIDGES[np.minimum(best + 1, len(RIDGES) - 1)]
        for _ in range(BISECTIONS):
            ridge = np.sqrt(low * high)
            inverse = 1 / (self.values + ridge[:, None])
            shares = energy * inverse
            residual = squares - shares.sum(axis=1)
            freedom = inverse @ self.values
            rising = freedom * residual > self.count * ridge * (shares * inverse).sum(axis=1)
            low, high = np.where(rising, ridge, low), np.where(rising, high, ridge)
        return self._evidence(ridge, residual, columns), ridge

    def _evidence(self, ridge: np.ndarray, residual: np.ndarray, columns: int) -> np.ndarray:
        complexity = np.log1p(self.values / ridge[..., None]).sum(axis=-1)
        variance = residual / (self.count * columns)
        return -0.5 * (np.log(2 * np.pi * np.e * variance) + complexity / self.count)
