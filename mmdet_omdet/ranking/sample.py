"""The images and objects of a target that every model is scored on."""

import hashlib
import os
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.discovery.division import has_objects
from mmdet_omdet.formats.records import Record, Split
from mmdet_omdet.progress import progress
from mmdet_omdet.ranking.points import Points, draw_points
from mmdet_omdet.ranking.resize import Resize
from mmdet_omdet.ranking.scores.objects import Objects
from mmdet_omdet.ranking.stored_features import CACHE, has_maps
from mmdet_omdet.storage.cache import cache_key
from mmdet_omdet.storage.digest import read_digest
from mmdet_omdet.storage.file_memo import remembered

SHARD_IMAGES = 16
# A shard of their own. They choose the channels that the head score keeps of all other images.
OPENING_IMAGES = 4
SUBSAMPLES = 32
# The head score reads only the first images, which bounds its time, memory and share of the cache.
HEAD_IMAGES = 512


@dataclass(frozen=True)
class Shard:
    """The images whose features are computed and stored together.

    Attributes:
        sizes: (images, 2) width and height after the resize.
        key: A digest of everything but the model that the features depend on.
        first: The place of its first image in the sample.
        opening_key: The key of the sample's first shard.
    """

    records: list[Record]
    sizes: np.ndarray
    object_count: int
    key: str
    first: int
    opening_key: str

    @property
    def has_points(self) -> bool:
        return self.first < HEAD_IMAGES

    def points(self) -> list[Points]:
        """Those of each image."""
        images = enumerate(zip(self.records, self.sizes, strict=True), self.first)
        return [draw_points(record, size, seed) for seed, (record, size) in images]

    def features_key(self, fingerprint: str) -> tuple:
        return 'features', fingerprint, self.key

    def points_key(self, fingerprint: str) -> tuple:
        return 'points', fingerprint, self.key, self.first, self.opening_key

    def directions_key(self, fingerprint: str) -> tuple:
        """Of the channels that the head score keeps, of all shards alike."""
        return 'directions', fingerprint, self.opening_key

    def is_stored(self, fingerprint: str) -> bool:
        """Whether the cache has all features of a model for these images, intact."""
        has_boxes = CACHE.read(self.features_key(fingerprint)) is not None
        return has_boxes and (not self.has_points or has_maps(self.points_key(fingerprint)))


@dataclass(frozen=True)
class Sample:
    """Images in a random but repeatable order, with their objects in that order.

    Attributes:
        classes: The names that ``objects.labels`` number: those that have a box.
        sizes: (images, 2) width and height after the resize.
        available: How many images of the split have an object.
        bounds: The first object of each group of images that a subsample leaves out, and the end.
        key: A digest of everything but the model that the scores depend on.
    """

    shards: list[Shard]
    objects: Objects
    classes: list[str]
    sizes: np.ndarray
    available: int
    bounds: list[int]
    key: str

    @property
    def typical_size(self) -> tuple[int, int]:
        """Width and height of the image of median area."""
        width, height = self.sizes[np.argsort(self.sizes.prod(axis=1))[len(self.sizes) // 2]]
        return int(width), int(height)


def draw_sample(split: Split, resize: Resize, max_images: int | None = None) -> Sample:
    """All images that have an object, or the first ``max_images`` of them in the random order."""
    usable = _shuffled(list(filter(has_objects, split.records)))
    if not usable:
        raise UserError(
            f'split {split.name!r} has no box to rank on: of its {len(split.records)} images none '
            'has one that is not crowd, difficult or ignored. `omdet inspect` lists the '
            'splits, and `omdet rank --split` takes another'
        )
    records = usable[:max_images]
    kept = ~np.concatenate([record.ignored for record in records])
    boxes = np.concatenate([record.boxes for record in records])[kept]
    labels = np.concatenate([record.labels for record in records])[kept]
    image_of = np.repeat(np.arange(len(records)), [len(record.labels) for record in records])[kept]
    starts = np.searchsorted(image_of, np.arange(len(records) + 1))

    originals = np.array([(record.width, record.height) for record in records], np.float32)
    sizes = resize.apply(originals.astype(np.float64))
    boxes[:, 2:] -= boxes[:, :2]
    boxes[:, :2] += boxes[:, 2:] / 2
    boxes /= np.tile(originals, 2)[image_of]
    objects = Objects.of(boxes, labels, sizes.astype(np.float32)[image_of])

    digests = image_digests(records)
    shards: list[Shard] = []
    cuts = {min(OPENING_IMAGES, len(records)), *range(0, len(records), SHARD_IMAGES), len(records)}
    for first, end in pairwise(sorted(cuts)):
        images = slice(first, end)
        own = boxes[starts[first] : starts[end]]
        counts = np.diff(starts[first : end + 1])
        windows = [record.window for record in records[images]]
        key = cache_key(digests[images], windows, sizes[images], counts, own)
        opening_key = shards[0].key if shards else key
        shards.append(Shard(records[images], sizes[images], len(own), key, first, opening_key))

    groups = min(SUBSAMPLES, len(records))
    bounds = starts[np.arange(groups + 1) * len(records) // groups].tolist()
    classes = [split.classes[label] for label in np.unique(labels)]
    ignored = [record.boxes[record.ignored] for record in records[:HEAD_IMAGES]]
    key = cache_key([shard.key for shard in shards], objects.labels, bounds, ignored)
    return Sample(shards, objects, classes, sizes, len(usable), bounds, key)


def image_digests(records: list[Record]) -> list[str]:
    """Of the content of each record's file."""
    return remembered('image_digests', [record.image for record in records], _digests)


def _digests(paths: list[str]) -> list[str]:
    return [read_digest(Path(path)) for path in progress(paths, 'Checking images', unit='image')]


def _shuffled(records: list[Record]) -> list[Record]:
    """Ordered by a hash of the file's name, so that the order survives a move or a new suffix,
    and a larger sample begins with the smaller one, whose features are already stored."""
    seen: Counter[str] = Counter()

    def place(record: Record) -> bytes:
        name = Path(record.image).stem
        seen[name] += 1
        return hashlib.sha256(os.fsencode(f'{name}/{seen[name]}')).digest()

    return sorted(records, key=place)
