"""Compute the features that are not stored yet, for as many models at a time as memory allows."""

import ctypes
import gc
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from mmdet_omdet.errors import UserError
from mmdet_omdet.progress import progress
from mmdet_omdet.ranking.features.batches import Batch, decoded, padded
from mmdet_omdet.ranking.features.estimate import Estimate
from mmdet_omdet.ranking.features.extractor import Extractor
from mmdet_omdet.ranking.features.grids import NarrowGrids, grid_directions
from mmdet_omdet.ranking.features.joint import describe_jointly
from mmdet_omdet.ranking.features.loading import load_extractor
from mmdet_omdet.ranking.model_scores import Cost
from mmdet_omdet.ranking.processes import Processes
from mmdet_omdet.ranking.sample import Sample, Shard
from mmdet_omdet.ranking.stored_features import CACHE, has_maps, read_maps, write_maps
from mmdet_omdet.zoo.entries import ZooEntry
from mmdet_omdet.zoo.identity import source_files

# The weights of one group. With torch, mmdet and the feature maps, a run stays under 2 GB.
CPU_GROUP_BYTES = 370e6
# On a CPU larger batches are no faster; a GPU gets this many pixels per GB of its memory.
CPU_BATCH_PIXELS = 600_000
GPU_BATCH_PIXELS_PER_GB = 400_000

# The features of the boxes, and then what the head score reads of the maps.
Arrays = Sequence[np.ndarray]


@dataclass(eq=False)
class _Model:
    fingerprint: str
    extractor: Extractor

    def take_directions(self, shard: Shard) -> None:
        """Keep the channels that the opening images chose."""
        directions = [
            own
            for blocks in read_maps([shard.directions_key(self.fingerprint)])
            for own in blocks()
        ]
        self.extractor.narrow = NarrowGrids(directions, self.extractor.device)

    def store(self, shard: Shard, by_image: dict[int, Arrays]) -> None:
        in_order = (by_image[position] for position in sorted(by_image))
        features, *maps = map(np.concatenate, zip(*in_order, strict=True))
        CACHE.write(shard.features_key(self.fingerprint), features)
        if maps and not isinstance(self.extractor.narrow, NarrowGrids):
            if shard.first == 0:
                write_maps(shard.directions_key(self.fingerprint), grid_directions(maps))
            self.take_directions(shard)
            whole = [torch.from_numpy(values).to(self.extractor.device) for values in maps]
            maps = [values.cpu().numpy() for values in self.extractor.narrow(whole)]
        if maps:
            write_maps(shard.points_key(self.fingerprint), maps)


def store_features(
    entries: dict[str, ZooEntry], sample: Sample, processes: Processes, device: str | None
) -> dict[str, str]:
    """Store this process's share of the features, and the cost, of each model.

    Args:
        entries: By fingerprint.

    Returns:
        The reason, by fingerprint, for each model that failed.
    """
    return _Run(entries, sample, processes, _device(device, processes)).run()


def is_full(sizes: Sequence[int], limit: float) -> bool:
    """A model's size is known only once it is loaded, so the next is taken to be like the last."""
    return bool(sizes) and sum(sizes) + sizes[-1] > limit


class _Run:
    def __init__(
        self,
        entries: dict[str, ZooEntry],
        sample: Sample,
        processes: Processes,
        device: torch.device,
    ) -> None:
        self.entries, self.sample, self.device = entries, sample, device
        own = processes.share(sample.shards)
        self.lacking = {key: _lacking(key, own, sample.shards[0]) for key in entries}
        self.failures: dict[str, str] = {}
        self.group_bytes, self.batch_pixels = CPU_GROUP_BYTES, CPU_BATCH_PIXELS
        if device.type == 'cuda':
            free, _ = torch.cuda.mem_get_info(device)
            self.group_bytes, self.batch_pixels = (
                free / 4,
                int(GPU_BATCH_PIXELS_PER_GB * free / 1e9),
            )
        missing = {key: sum(own.values()) for key, own in self.lacking.items()}
        self.wanted = [key for key in entries if missing[key] or not Cost.read(key, sample)]
        file_sizes = {key: _file_size(entry) for key, entry in entries.items()}
        self.mean_area = float(sample.sizes.prod(axis=1).mean())
        self.estimate = Estimate(missing, file_sizes, len(sample.sizes), speaks=processes.is_first)
        self.bar = progress(
            None,
            'Features',
            total=sum(missing.values()),
            unit='image',
            disable=not processes.is_first,
        )

    def run(self) -> dict[str, str]:
        with self.bar:
            for group in self._groups():
                self._extract(group)
        return self.failures

    def _groups(self) -> Iterator[list[_Model]]:
        """Neighbours in the zoo. Each group is emptied before the next is loaded."""
        group: list[_Model] = []
        for fingerprint in self.wanted:
            self._load_into(group, fingerprint)
            if is_full([model.extractor.weight_bytes for model in group], self.group_bytes):
                yield group
                group.clear()
                gc.collect()
                _return_free_memory()
        yield group

    def _load_into(self, group: list[_Model], fingerprint: str) -> None:
        start = time.perf_counter()
        try:
            extractor = load_extractor(self.entries[fingerprint], self.device)
        except UserError as error:
            self._fail(fingerprint, str(error))
            return
        gflops = extractor.gflops(*padded(self.sample.typical_size))
        Cost(extractor.channels, extractor.parameter_count, gflops).write(fingerprint, self.sample)
        self.estimate.loaded(fingerprint, gflops, time.perf_counter() - start)
        group.append(_Model(fingerprint, extractor))
        if has_maps(self.sample.shards[0].directions_key(fingerprint)):
            group[-1].take_directions(self.sample.shards[0])
        _return_free_memory()

    def _extract(self, group: list[_Model]) -> None:
        def needing(shard: Shard) -> list[_Model]:
            working = (model for model in group if model.fingerprint not in self.failures)
            return [model for model in working if shard.first in self.lacking[model.fingerprint]]

        shards = [shard for shard in self.sample.shards if needing(shard)]
        start = time.perf_counter()
        for shard, batches in decoded(shards, self.batch_pixels):
            by_image: dict[_Model, dict[int, Arrays]] = {model: {} for model in needing(shard)}
            for batch in batches:
                results = self._forward(list(by_image), batch)
                by_image = {model: by_image[model] for model in results}
                ends = np.cumsum([len(boxes) for boxes in batch.boxes])[:-1]
                for model, (features, *maps) in results.items():
                    parts = [np.split(level, len(batch.positions)) for level in maps]
                    images = zip(np.split(features, ends), *parts, strict=True)
                    by_image[model].update(zip(batch.positions, images, strict=True))
                self.bar.update(len(results) * len(batch.positions))
                done = [model.fingerprint for model in results]
                area = float(np.prod(batch.sizes, axis=1).mean()) / self.mean_area
                # Waiting for images and storing features count: a GPU may spend most time on them.
                previous, start = start, time.perf_counter()
                self.estimate.ran(done, len(batch.positions), start - previous, area)
            for model, rows in by_image.items():
                model.store(shard, rows)

    def _forward(self, models: Sequence[_Model], batch: Batch) -> dict[_Model, Arrays]:
        """The features of those models that give usable ones."""
        extractors = [model.extractor for model in models]
        try:
            outputs = describe_jointly(
                extractors, batch.images, batch.boxes, batch.sizes, batch.points
            )
        except Exception as error:  # A user's model may raise anything, and the others must go on.
            if len(models) > 1:
                return {k: v for model in models for k, v in self._forward([model], batch).items()}
            height, width = batch.images.shape[2:]
            reason = f'it failed on a {width}x{height} image: {type(error).__name__}: {error}'
            self._fail(models[0].fingerprint, reason)
            return {}
        results: dict[_Model, Arrays] = {}
        for model, output in zip(models, outputs, strict=True):
            arrays = [part.cpu().numpy() for part in output]
            if all(np.isfinite(part).all() for part in arrays):
                results[model] = arrays
            else:
                reason = 'its features hold NaN or infinity; its training may have diverged'
                self._fail(model.fingerprint, reason)
        return results

    def _fail(self, fingerprint: str, reason: str) -> None:
        self.failures[fingerprint] = reason
        self.bar.total -= self.estimate.drop(fingerprint)


def _lacking(fingerprint: str, shards: Sequence[Shard], opening: Shard) -> dict[int, int]:
    """How many images each shard has that a model must run, by its first image."""
    lacking = [shard for shard in shards if not shard.is_stored(fingerprint)]
    is_chosen = has_maps(opening.directions_key(fingerprint))
    if not is_chosen and any(shard.has_points for shard in lacking):
        lacking.append(opening)
    return {shard.first: len(shard.records) for shard in lacking}


def _file_size(entry: ZooEntry) -> int:
    try:
        return source_files(entry)[-1].stat().st_size
    except (UserError, OSError):  # Another machine had it. Loading it will give the reason.
        return 1


def _return_free_memory() -> None:
    """glibc keeps freed weights in its heap, where the large feature maps cannot reuse them."""
    if sys.platform == 'linux' and (trim := getattr(ctypes.CDLL(None), 'malloc_trim', None)):
        trim(0)


def _device(name: str | None, processes: Processes) -> torch.device:
    if name in (None, 'cuda') and torch.cuda.is_available():
        return torch.device('cuda', processes.local_rank % torch.cuda.device_count())
    try:
        return torch.empty(0, device=name or 'cpu').device
    except (RuntimeError, AssertionError) as error:
        raise UserError(f'the device {name!r} cannot be used here; try --device cpu') from error
