"""Many data sets as one, each keeping its own labels."""

import bisect
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from mmdet.registry import DATA_SAMPLERS, DATASETS
from mmengine.dataset import DefaultSampler
from torch.utils.data import ConcatDataset

from mmdet_omdet.datasets.catalog import resolve_sources
from mmdet_omdet.datasets.dataset import OmDetDataset
from mmdet_omdet.datasets.selection import read_source
from mmdet_omdet.errors import UserError
from mmdet_omdet.progress import note, progress


@DATASETS.register_module()
class OmDetMixture(ConcatDataset):
    """Data sets of any formats and vocabularies behind one pipeline.

    Args:
        held_out: See ``OmDetDataset``.
        selection: The arguments of ``resolve_sources``.
    """

    datasets: list[OmDetDataset]  # type: ignore[assignment]

    def __init__(
        self,
        pipeline: Sequence[dict] = (),
        test_mode: bool = False,
        lazy_init: bool = False,
        held_out: Mapping[str, str] | None = None,
        **selection: Any,
    ) -> None:
        self.metainfo: dict[str, Any] = {}
        if lazy_init:  # mmdet's inferencers build a data set only to ask for its palette
            return
        resolved = resolve_sources(**selection)
        parts = [
            OmDetDataset(pipeline, test_mode, held_out=held_out, **asdict(source))
            for source in progress(resolved, 'Reading data sets')
        ]
        super().__init__(parts)
        classes = tuple(dict.fromkeys(name for part in parts for name in part.vocabulary))
        described = {name for source in resolved for name in source.phrases}
        if not test_mode and (unknown := sorted(described - set(classes))):
            note(f'{len(unknown)} phrases are for no class of this data, such as {unknown[:5]}.')
        sets = {part.name: part.metainfo['sets'][part.name] for part in parts}
        self.metainfo = dict(classes=classes, sets=sets)

    def held_out_images(self) -> dict[str, str]:
        """The images that this validation mixture or ``omdet test`` scores, and whose they are."""
        owners: dict[str, str] = {}
        for part in self.datasets:
            records = [part.get_data_info(index)['record'] for index in range(len(part))]
            if part.source.split == 'auto-val':
                records += read_source(replace(part.source, split='auto-test')).records
            owners |= {record.image: part.name for record in records}
        return owners

    def get_data_info(self, idx: int) -> dict:
        """The unprocessed sample, from which batch samplers read the aspect ratio."""
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        first = self.cumulative_sizes[part - 1] if part else 0
        return self.datasets[part].get_data_info(idx - first)


@DATA_SAMPLERS.register_module()
class MixtureSampler(DefaultSampler):
    """Shuffles, giving each data set its weight's share of an epoch.

    Without weights each image comes once. Once any data set has one, the others count as 1.

    Attributes:
        only_seen: From now on, an image that has come before stands in for a new one.
    """

    def __init__(self, dataset: OmDetMixture, seed: int | None = None) -> None:
        super().__init__(dataset, shuffle=True, seed=seed)
        self.sizes = np.array([len(part) for part in dataset.datasets])
        weights = [part.source.weight for part in dataset.datasets]
        if any(weight is not None and not 0 < weight < math.inf for weight in weights):
            raise UserError(f'The weights of data sets must be positive, not {weights}.')
        shares = np.array([weight or 1.0 for weight in weights]) if any(weights) else self.sizes
        self.bounds = np.cumsum(shares) / shares.sum() * len(dataset)
        self.only_seen = False
        self.seen: set[int] = set()

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng([self.seed, self.epoch])
        # A random offset rounds the counts without bias, so that a tiny share still comes up.
        counts = np.diff(np.floor(self.bounds + random.uniform(1e-6, 1 - 1e-6)), prepend=0)
        firsts = np.cumsum(self.sizes) - self.sizes
        drawn = [
            first + np.resize(random.permutation(size), int(count))
            for first, size, count in zip(firsts, self.sizes, counts, strict=True)
        ]
        order = np.resize(random.permutation(np.concatenate(drawn)), self.total_size)
        stand_ins: list[int] = []
        for index in order[self.rank :: self.world_size].tolist():
            if self.only_seen and self.seen and index not in self.seen:
                stand_ins = stand_ins or random.permutation(list(self.seen)).tolist()
                index = stand_ins.pop()
            self.seen.add(index)
            yield index
