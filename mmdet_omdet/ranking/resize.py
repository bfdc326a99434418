"""The one resize that all models of a zoo see."""

import re
from dataclasses import dataclass

import numpy as np

from mmdet_omdet.errors import UserError

SIDES = range(32, 8193)


@dataclass(frozen=True)
class Resize:
    """Fit an image into ``long`` x ``short`` pixels, keeping its proportions.

    The default is mmdet's test scale, except that smaller images are left as they are.
    """

    long: int = 1333
    short: int = 800
    enlarge: bool = False

    @classmethod
    def parse(cls, size: str | int | None) -> 'Resize':
        """From ``'1333x800'`` or one side for both. A size that is asked for also enlarges."""
        if size is None:
            return cls()
        match = re.fullmatch(r'(\d{1,5})(?:\s*[x×,]\s*(\d{1,5}))?', str(size).strip(), re.I)
        sides = [int(side) for side in match.groups(match[1])] if match else []
        if not sides or any(side not in SIDES for side in sides):
            raise UserError(
                f'the image size {size!r} must be like 640 or 1333x800, '
                f'with sides from {SIDES[0]} to {SIDES[-1]}'
            )
        return cls(max(sides), min(sides), enlarge=True)

    def apply(self, sizes: np.ndarray) -> np.ndarray:
        """The new (n, 2) sizes, rounded as mmcv does."""
        factor = np.minimum(self.long / sizes.max(axis=1), self.short / sizes.min(axis=1))
        if not self.enlarge:
            factor = factor.clip(max=1)
        return (sizes * factor[:, None] + 0.5).astype(np.int64).clip(min=1)

    def __str__(self) -> str:
        return f'{"" if self.enlarge else "at most "}{self.long}x{self.short}'
