"""Which images a model was trained on, and how its training divided data sets."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmdet_omdet.datasets.fingerprints import fingerprints
from mmdet_omdet.formats.records import Record

ARRAYS = ('trained', 'held_out', 'unused')


def _none() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class History:
    """Fingerprints of images, over a model's run and the runs that it started from.

    Attributes:
        trained: The training images.
        held_out, unused: Of data sets that had to be divided, the validation side, and the images
            of the training side that a run left out, as with few shots.
        twins: The file names of images that were held out although their content was trained on.
    """

    trained: np.ndarray = field(default_factory=_none)
    held_out: np.ndarray = field(default_factory=_none)
    unused: np.ndarray = field(default_factory=_none)
    twins: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls, trained: np.ndarray, held_out: Sequence[Record] = (), unused: Sequence[Record] = ()
    ) -> 'History':
        """The history of training on one data set."""
        held, others = prints_of(held_out), prints_of(unused)
        twins = (Path(record.image).name for record in compress(held_out, np.isin(held, trained)))
        return cls(trained, held, others, frozenset(twins))

    @classmethod
    def joined(cls, histories: Iterable['History']) -> 'History':
        """All that any of them holds."""
        parts = [cls(), *histories]
        trained, held_out, unused = (
            np.unique(np.concatenate([getattr(part, name) for part in parts])) for name in ARRAYS
        )
        return cls(trained, held_out, unused, frozenset().union(*(part.twins for part in parts)))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> 'History':
        """The inverse of ``stored``."""
        trained, held_out, unused = (stored[name].cpu().numpy().copy() for name in ARRAYS)
        return cls(trained, held_out, unused, frozenset(stored['twins']))

    def stored(self) -> dict[str, Any]:
        """As a checkpoint holds it: in tensors, which every torch loads safely."""
        arrays = {name: torch.from_numpy(getattr(self, name)) for name in ARRAYS}
        return dict(arrays, twins=sorted(self.twins))

    def sides(self, records: Sequence[Record]) -> tuple[np.ndarray, np.ndarray]:
        """Masks of the records that were on the training side, and of those that were held out."""
        prints = prints_of(records)
        trained = np.isin(prints, self.trained)
        is_twin = np.array([Path(record.image).name in self.twins for record in records])
        held = np.isin(prints, self.held_out) & (~trained | is_twin)
        return (trained | np.isin(prints, self.unused)) & ~held, held

    def count_trained(self, prints: np.ndarray) -> int:
        """How many of these images the model was trained on."""
        return int(np.isin(prints, self.trained).sum())


def prints_of(records: Sequence[Record]) -> np.ndarray:
    """The fingerprint of each record's image."""
    return fingerprints([record.image for record in records])
