"""Near-duplicates: frames of a clip, tiles of a scene, and altered copies of a picture."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from mmdet_omdet.formats.discovery.scene_names import (
    counting_order,
    plain_name,
    scenes_of,
    series_of,
)
from mmdet_omdet.formats.images.likeness import Pair, alike_pairs
from mmdet_omdet.formats.images.signature import signatures
from mmdet_omdet.formats.records import Record, Split
from mmdet_omdet.storage.cache import IMAGE_LIBRARIES, Cache

Link = tuple[int, int]
# A longer series of numbered files is a camera's roll rather than a clip.
_LONGEST_CLIP = 1 / 3
_PAIRS = Cache('alike_pairs', ('formats',), IMAGE_LIBRARIES, settings=())


def images_of(split: Split) -> list[Record]:
    """One record for each image, in the order of their names."""
    records = {record.image: record for record in split.records}
    return [records[image] for image in sorted(records, key=lambda i: (counting_order(i), i))]


def groupings(records: Sequence[Record], keys: Sequence[Hashable]) -> Iterator[list[list[int]]]:
    """Groups of indices: first with all near-duplicates together, then with fewer and fewer.

    Args:
        records: As ``images_of`` gives them.
        keys: Images with the same key are always together.
    """
    images = [record.image for record in records]
    pairs = _pairs(signatures(images))
    alike = [(pair.first, pair.second) for pair in pairs]
    copies = [(pair.first, pair.second) for pair in pairs if pair.is_copy]
    always, named, clips = _links(keys), _links(scenes_of(records)), _clips(images, set(alike))
    for links in (named + clips + alike, named + clips + copies, named + copies, named, copies, []):
        yield _connected(len(images), always + links)


def near_duplicates(first: Split, second: Split, by_content: bool = True) -> dict[str, str]:
    """For each image of ``second`` that has a near-duplicate in ``first``, one of them."""
    ours, theirs = images_of(first), images_of(second)
    images = [record.image for record in ours + theirs]
    scenes = scenes_of(ours + theirs)
    member = dict(zip(scenes[: len(ours)], images, strict=False))
    found = {
        image: member[scene]
        for image, scene in zip(images[len(ours) :], scenes[len(ours) :], strict=True)
        if scene and scene in member
    }
    if by_content:
        order = np.argsort([counting_order(plain_name(image)) for image in images], kind='stable')
        looks = np.concatenate([signatures(images[: len(ours)]), signatures(images[len(ours) :])])
        pairs = _pairs(looks[order], sides=order >= len(ours))
        for pair in sorted(pairs, key=lambda pair: pair.is_copy):
            one, other = sorted(order[[pair.first, pair.second]])
            found[images[other]] = images[one]
    return {record.image: found[record.image] for record in theirs if record.image in found}


def _pairs(looks: np.ndarray, sides: np.ndarray | None = None) -> list[Pair]:
    return [Pair(*pair) for pair in _PAIRS.get((looks, sides), lambda: alike_pairs(looks, sides))]


def _links(keys: Iterable[Hashable]) -> list[Link]:
    first: dict[Hashable, int] = {}
    return [(first[key], i) for i, key in enumerate(keys) if key and first.setdefault(key, i) != i]


def _clips(images: Sequence[str], alike: set[Link]) -> list[Link]:
    """Numbered files are a clip, also across its cuts, if most are like the one before them."""
    series = [series_of(image) for image in images]
    lengths = Counter(series)
    steady = Counter(series[i] for i, j in alike if j == i + 1 and series[i] == series[j])
    clips = {
        name
        for name, count in steady.items()
        if count > 1
        and 2 * count >= lengths[name] - 1
        and lengths[name] <= _LONGEST_CLIP * len(images)
    }
    return _links(name if name in clips else None for name in series)


def _connected(count: int, links: Iterable[Link]) -> list[list[int]]:
    """The groups that the links make, each in order, and in the order of their first members."""
    groups = [[index] for index in range(count)]
    for link in links:
        smaller, larger = sorted((groups[index] for index in link), key=len)
        if smaller is not larger:
            larger += smaller
            for index in smaller:
                groups[index] = larger
    return [sorted(group) for group in {id(group): group for group in groups}.values()]
