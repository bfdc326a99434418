"""The data that a model is fine-tuned on, as far as its config depends on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.records import Record, Split
from mmdet_omdet.ranking.sample import Sample


@dataclass(frozen=True)
class TrainingData:
    """The target, as the config names it.

    Attributes:
        path, images: Absolute, as for ``open_data``.
        classes: In the order of the detector's outputs.
        scale: The longest and shortest side that images are resized to fit.
        objects: How many the most crowded image has.
    """

    path: str
    images: str | None
    classes: tuple[str, ...]
    scale: tuple[int, int]
    objects: int

    @classmethod
    def of(
        cls, path: Path, images: str | Path | None, data: Split, sample: Sample
    ) -> 'TrainingData':
        """The target whose training split is ``data``, at the image size of ``sample``."""
        if any(record.caption is not None for record in data.records):
            raise UserError('the target has captions instead of classes.')
        scale = int(sample.sizes.max()), int(sample.sizes.min(axis=1).max())
        folder = str(Path(images).expanduser().resolve()) if images else None
        classes = tuple(sorted(data.classes))
        return cls(str(path.resolve()), folder, classes, scale, most_objects(data.records))


@dataclass(frozen=True)
class BriefRun:
    """What ``omdet finetune`` does in place of the 12 epochs.

    Attributes:
        heads: 'kept' starts from all that a detector has learned. With 'new', one from the hub
            lends only its features, and one of mmdet's neither class rows nor augmentation.
    """

    tune: str
    steps: int
    batch_size: int
    heads: str = 'kept'
    schedule = dict(decay_at=(), linear_from=0.4)


def most_objects(records: Sequence[Record]) -> int:
    return max((int((~record.ignored).sum()) for record in records), default=0)
