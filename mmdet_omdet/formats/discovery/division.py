"""Keep the images for training apart from those for evaluation."""

import hashlib
import os
from collections import Counter
from dataclasses import replace

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.readers.image_finder import key_of
from mmdet_omdet.formats.records import Record, Split

HELD_OUT_SHARE = 0.2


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

    An image's side follows from its file name, so it stays there when the data set is moved,
    converted to another format or added to.
    """
    held_out = held_out_by_name(split)
    if not held_out:
        raise UserError(
            f'{source} has only one image with boxes, which cannot serve both for training and '
            'for validation. Label more images.'
        )
    images = {record.image for record in split.records}
    note = (
        f'{source} has no validation split: {len(held_out):,} of the {len(images):,} images of '
        f'{split.name!r} are held out, the same ones in every run.'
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
