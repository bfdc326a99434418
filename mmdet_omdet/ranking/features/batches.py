"""Decode and resize images ahead of the models, and stack those of one padded size."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from mmdet_omdet.formats import load_image
from mmdet_omdet.formats.records import Record
from mmdet_omdet.ranking.sample import Shard

STRIDE = 32


@dataclass(frozen=True)
class Batch:
    """The arguments of an extractor, and where each image lies in its shard."""

    positions: list[int]
    images: Tensor
    boxes: list[Tensor]
    sizes: list[tuple[int, int]]
    points: Tensor | None


def padded(size: np.ndarray | tuple[int, int]) -> tuple[int, int]:
    """The height and width of the network's input for an image of this width and height."""
    width, height = (-(-int(side) // STRIDE) * STRIDE for side in size)
    return height, width


def decoded(shards: Sequence[Shard], most_pixels: int) -> Iterator[tuple[Shard, Iterator[Batch]]]:
    """Each shard with its batches, while threads decode the next shard."""
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))

    def start(shard: Shard) -> list[Future[np.ndarray]]:
        return [pool.submit(_pixels, *one) for one in zip(shard.records, shard.sizes, strict=True)]

    try:
        ahead = start(shards[0]) if shards else []
        for index, shard in enumerate(shards, 1):
            images, ahead = ahead, start(shards[index]) if index < len(shards) else []
            yield shard, _batches(shard, images, most_pixels)
    finally:
        pool.shutdown(cancel_futures=True)


def _pixels(record: Record, size: np.ndarray) -> np.ndarray:
    return cv2.resize(load_image(record), size.tolist(), interpolation=cv2.INTER_LINEAR)


def _batches(shard: Shard, images: list[Future[np.ndarray]], most_pixels: int) -> Iterator[Batch]:
    points = np.stack([own.places() for own in shard.points()]) if shard.has_points else None
    # Padding to a neighbour's size would make an image's features depend on its batch.
    by_shape = defaultdict(list)
    for position, size in enumerate(shard.sizes):
        by_shape[padded(size)].append(position)
    for (height, width), members in by_shape.items():
        step = max(1, most_pixels // (height * width))
        for first in range(0, len(members), step):
            positions = members[first : first + step]
            canvas = np.zeros((len(positions), height, width, 3), np.uint8)
            boxes, sizes = [], []
            for target, position in zip(canvas, positions, strict=True):
                record, pixels = shard.records[position], images[position].result()
                h, w = pixels.shape[:2]
                target[:h, :w] = pixels
                factors = np.array([w / record.width, h / record.height] * 2, np.float32)
                boxes.append(torch.from_numpy(record.boxes[~record.ignored] * factors))
                sizes.append((h, w))
            stacked = torch.from_numpy(canvas).permute(0, 3, 1, 2)
            own_points = None if points is None else torch.from_numpy(points[positions])
            yield Batch(positions, stacked, boxes, sizes, own_points)
