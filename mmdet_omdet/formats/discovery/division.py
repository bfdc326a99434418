"""Keep the images for training apart from those for evaluation."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.discovery.near_duplicates import groupings, images_of
from mmdet_omdet.formats.discovery.scene_names import scenes_of, series_of
from mmdet_omdet.formats.readers.image_finder import key_of
from mmdet_omdet.formats.records import Record, Split

HELD_OUT_SHARE = 0.2
_TOLERANCE = 0.06
# Near-duplicates are parted only if the held-out share cannot be brought within these.
_LEAST_SHARE, _MOST_SHARE = 0.1, 0.5
# A class that this many images show keeps some of them for training.
_COMMON = 5


@dataclass
class _Group:
    """Images that go to one side. ``size`` and ``classes`` count those that have boxes."""

    images: list[str]
    draw: float
    size: int
    classes: Counter[int]


def has_objects(record: Record) -> bool:
    return not record.ignored.all()


def without(split: Split, other: Split) -> Split:
    """``split`` less the images that ``other`` has too, directly or through a symbolic link."""
    ours, theirs = ({record.image for record in each.records} for each in (split, other))
    names = {*map(os.path.basename, ours)} & {*map(os.path.basename, theirs)}
    taken = {os.path.realpath(path) for path in theirs if os.path.basename(path) in names}
    shared = {p for p in ours if os.path.basename(p) in names and os.path.realpath(p) in taken}
    if not shared:
        return split
    note = f'Images of {split.name} that are also in {other.name}, not trained on: {len(shared):,}.'
    records = [record for record in split.records if record.image not in shared]
    return replace(split, records=records, problems=[*split.problems, note])


def divide(split: Split, source: str) -> tuple[Split, Split]:
    """A training and a validation part.

    Near-duplicates stay together. Their side follows from the file name of the first, and that of
    any other image from its own, so it lasts when the data set is moved, converted or added to.
    """
    if not (by_name := held_out_by_name(split)):
        raise UserError(
            f'{source} has only one image with boxes, which cannot serve both for training and '
            'for validation. Label more images.'
        )
    held_out, remark = _held_out(split, by_name)
    images = {record.image for record in split.records}
    note = (
        f'{source} has no validation split: {len(held_out):,} of the {len(images):,} images of '
        f'{split.name!r} are held out, the same ones in every run.{remark}'
    )
    training = [record for record in split.records if record.image not in held_out]
    validation = [record for record in split.records if record.image in held_out]
    return (
        replace(split, name='train', records=training, problems=[*split.problems, note]),
        replace(split, name='val', records=validation, problems=[note], dropped=0, left_out=[]),
    )


def held_out_by_name(split: Split) -> set[str]:
    """The images that 0.3.0 held out of ``split``; its models were trained on the others.

    It is empty where fewer than two images have boxes.
    """
    draws = _draws({record.image for record in split.records})
    with_objects = sorted({draws[record.image] for record in split.records if has_objects(record)})
    if len(with_objects) < 2:
        return set()
    threshold = min(max(HELD_OUT_SHARE, with_objects[1]), with_objects[-1])
    return {image for image, draw in draws.items() if draw < threshold}


def _held_out(split: Split, by_name: set[str]) -> tuple[set[str], str]:
    """The images to hold out, and what the user should know about near-duplicates among them."""
    records = images_of(split)
    draws = _draws({record.image for record in records})
    # The phrases of captions are no classes that training must see.
    classes = {
        record.image: {*record.labels[~record.ignored].tolist()} if record.caption is None else ()
        for record in filter(has_objects, split.records)
    }

    def group_of(indices: list[int]) -> _Group:
        images = [records[index].image for index in indices]
        own = [classes[image] for image in images if image in classes]
        return _Group(images, draws[images[0]], len(own), Counter(c for cs in own for c in cs))

    levels = groupings(records, [(draws[record.image],) for record in records])
    groups = list(map(group_of, next(levels)))
    if len(groups) == len(set(draws.values())):
        return by_name, ''
    taken = _drawn(groups)
    sizes = [len(group.images) for group in groups if len(group.images) > 1]
    remark = f' Near-duplicates are kept together ({sum(sizes):,} images; groups: {len(sizes):,}).'
    while not _is_usable(taken, groups) and (finer := next(levels, None)):
        groups = list(map(group_of, finer))
        taken = _last_runs(groups, Counter())
        common = _common_classes(groups)
        if any(2 * count > common[label] for label, count in _common_classes(taken).items()):
            taken = _last_runs(groups, common)  # The files are numbered class by class.
        remark = ''
    held_out = {image for group in taken for image in group.images}
    return held_out, remark or _remark_on_parting(records, held_out)


def _remark_on_parting(records: Sequence[Record], held_out: set[str]) -> str:
    """Images that look alike are on both sides. Scenes that names tell of may still be whole."""
    scenes = scenes_of(records)
    sides = {(scene, one.image in held_out) for scene, one in zip(scenes, records, strict=True)}
    if all(scenes) and len(sides) == len({*scenes}):
        return f' The names tell of {len(sides):,} scenes. They look alike, but none is parted.'
    return (
        ' The images are too alike to keep all near-duplicates together, as those of one clip or a '
        'fixed camera are, so the last by name are held out. Expect lower figures on new scenes.'
    )


def _drawn(groups: list[_Group]) -> list[_Group]:
    """Whole groups, by the most stable rule that gives a fair share."""
    total = sum(group.size for group in groups)
    common = _common_classes(groups)
    in_order = sorted(groups, key=lambda group: group.draw)

    def take(is_wanted: Callable[[_Group, float, float], bool]) -> tuple[list[_Group], float]:
        taken, count, left = [], 0, common.copy()
        for group in in_order:
            shares = count / total, (count + group.size) / total
            wanted = is_wanted(group, *shares) if group.size else group.draw < HELD_OUT_SHARE
            if wanted and not any(left.get(c) == n for c, n in group.classes.items()):
                taken.append(group)
                count += group.size
                left.subtract(group.classes)
        return taken, count / total

    taken, share = take(lambda group, *_: group.draw < HELD_OUT_SHARE)
    if abs(share - HELD_OUT_SHARE) > _TOLERANCE:
        taken, share = take(lambda _, before, after: before + after < 2 * HELD_OUT_SHARE)
    if share < _LEAST_SHARE:
        taken, share = take(lambda _, before, after: before < _LEAST_SHARE and after <= _MOST_SHARE)
    return taken


def _last_runs(groups: list[_Group], common: Counter[int]) -> list[_Group]:
    """The last fifth of each series of numbered files. The short ones count as one.

    Args:
        common: With these counts, a series is parted by each group's rarest of their classes.
    """
    names = [series_of(group.images[0]) for group in groups]
    lengths = Counter(name for name, group in zip(names, groups, strict=True) if group.size)
    series: dict[tuple, list[_Group]] = {}
    for name, group in zip(names, groups, strict=True):
        rarest = min(((common[c], c) for c in group.classes if c in common), default=None)
        key = name if lengths[name] * HELD_OUT_SHARE >= 1 else '', rarest
        series.setdefault(key, []).append(group)
    taken = []
    for members in series.values():
        wanted, count = HELD_OUT_SHARE * sum(group.size for group in members), 0
        while count < wanted and (not count or count + members[-1].size / 2 < wanted):
            taken.append(members.pop())
            count += taken[-1].size
    return taken


def _is_usable(taken: Sequence[_Group], groups: Sequence[_Group]) -> bool:
    share = sum(group.size for group in taken) / sum(group.size for group in groups)
    lost = _common_classes(taken).items() & _common_classes(groups).items()
    return _LEAST_SHARE <= share <= _MOST_SHARE and not lost


def _common_classes(groups: Sequence[_Group]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for group in groups:
        counts.update(group.classes)
    return Counter({label: count for label, count in counts.items() if count >= _COMMON})


def _draws(images: set[str]) -> dict[str, float]:
    """A fixed number in [0, 1) for each image."""
    keys = {image: key_of(os.path.basename(image)) for image in images}
    uses = Counter(keys.values())
    draws = {}
    for image, key in keys.items():
        if uses[key] > 1:
            key = f'{os.path.basename(os.path.dirname(image))}/{key}'
        # Roboflow names the augmented copies of a photograph NAME.rf.HASH.
        digest = hashlib.sha256(os.fsencode(key.partition('.rf.')[0])).digest()
        draws[image] = int.from_bytes(digest[:6], 'big') / 2**48
    return draws
