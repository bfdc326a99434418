"""One mmdet data set for every format that the readers know."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import DATASETS
from mmengine.dataset import BaseDataset
from mmengine.dist import is_main_process

from mmdet_omdet.datasets.data_use import DataUse
from mmdet_omdet.datasets.fingerprints import short_hash
from mmdet_omdet.datasets.history import History, prints_of
from mmdet_omdet.datasets.kept_images import keep_resized
from mmdet_omdet.datasets.opened import opened
from mmdet_omdet.datasets.packed_list import PackedList
from mmdet_omdet.datasets.selection import read_source
from mmdet_omdet.datasets.sides import read_side
from mmdet_omdet.datasets.transforms import carry_task
from mmdet_omdet.errors import UserError
from mmdet_omdet.formats import DataSource
from mmdet_omdet.formats.annotations import listed
from mmdet_omdet.formats.images.slivers import TOO_NARROW, is_sliver
from mmdet_omdet.formats.records import ANY_CLASS, Record
from mmdet_omdet.progress import note


@DATASETS.register_module()
class OmDetDataset(BaseDataset):
    """A split of a data set as downloaded, for OmDet or any other detector.

    Args:
        pipeline: Starts with ``LoadRecord``, for which mmdet's two loaders may stand.
        held_out: Images on which a model is measured, each with the name of its data set. Those
            of other data sets are left out here.
        source: The fields of ``DataUse``.

    Attributes:
        vocabulary: Each class name with its phrase. Empty for grounding data.
        present: The classes that have boxes.
        prints, label_prints: The fingerprint of each record's image, and of its annotations.
        history: What training on it adds to a model's.
    """

    def __init__(
        self,
        pipeline: Sequence[dict] = (),
        test_mode: bool = False,
        lazy_init: bool = False,
        held_out: Mapping[str, str] | None = None,
        **source: Any,
    ) -> None:
        self.source = DataUse(**source)
        self.name = self.source.name or opened(self.source).name
        self._held_out = held_out or {}
        steps = [
            dict(type='LoadRecord') if step['type'] == 'LoadImageFromFile' else step
            for step in pipeline
            if step['type'] != 'LoadAnnotations'
        ]
        super().__init__(
            pipeline=steps, serialize_data=False, test_mode=test_mode, lazy_init=lazy_init
        )
        carry_task(self.pipeline.transforms)
        if not test_mode:
            self.pipeline.transforms = keep_resized(self.pipeline.transforms)

    def load_data_list(self) -> PackedList:
        """Read the split, and tell the user of its problems."""
        data = opened(self.source)
        split = read_source(self.source, data)
        records = [r for r in split.records if self._held_out.get(r.image, self.name) == self.name]
        problems, self._held_out = list(split.problems), {}
        if shared := len(split.records) - len(records):
            problems.append(f'Not trained on, as another data set holds them out: {shared} images.')
        if slivers := [Path(record.image).name for record in records if _is_sliver(record)]:
            problems.append(listed(TOO_NARROW, slivers))
            records = [record for record in records if not _is_sliver(record)]
            if not records:
                raise UserError(f'No image of {self.name} is left in {split.name}. {problems[-1]}')
        grounding = any(record.caption is not None for record in records)
        if grounding and self.test_mode:
            records = [record for record in records if not record.ignored.all()]
        if is_main_process():
            for problem in problems:
                note(problem if problem.startswith(f'{self.name} ') else f'{self.name}: {problem}')
        if all(record.ignored.all() for record in records):
            raise UserError(
                f'The split {split.name!r} of {self.source.path} has no image with a box. '
                '"omdet inspect" shows what was read.'
            )
        self._entities = PackedList(split.classes if grounding else ())
        self._classes = () if grounding else split.classes
        self._phrases = {
            name: phrase for name, phrase in self.source.phrases.items() if name in self._classes
        }
        self.vocabulary = {name: self._phrases.get(name, name) for name in self._classes}
        self._identify(records, data)
        facts = dict(
            split=split.name,
            classes=self._classes,
            frequency=split.frequency,
            rules=split.rules,
            groups=dict(self.source.groups),
        )
        self._metainfo.update(classes=self._classes, sets={self.name: facts})
        return PackedList(dict(record=record) for record in records)

    def _identify(self, records: list[Record], data: DataSource) -> None:
        labels = np.unique(np.concatenate([record.labels[~record.ignored] for record in records]))
        self.present = [self._classes[label] for label in labels] if self._classes else []
        self.prints = prints_of(records)
        self.label_prints = np.array(list(map(_label_print, records)), np.int64)
        self.history = History(self.prints)
        if self.source.split == 'auto-train' and data.undivided():
            used = {record.image for record in records}
            unused = [r for r in read_side(data, 'auto-train').records if r.image not in used]
            self.history = History.of(self.prints, read_side(data, 'auto-val').records, unused)

    def get_data_info(self, idx: int) -> dict:
        """What the pipeline starts from: the record, its labels, and the words for them."""
        info = super().get_data_info(idx)
        record = info['record']
        info.update(
            img_id=info['sample_idx'],
            img_path=record.image,
            width=record.width,
            height=record.height,
            data_set=self.name,
        )
        if record.caption is None:
            info.update(
                text=self._classes,
                phrases=self._phrases,
                negatives=record.negatives,
                not_exhaustive=record.not_exhaustive,
                gt_bboxes_labels=record.labels,
            )
        else:
            named = record.labels != ANY_CLASS
            entities = np.unique(record.labels[named])
            info.update(
                text=tuple(self._entities[entity] for entity in entities),
                caption=record.caption,
                entities=self._entities,
                gt_bboxes_labels=np.where(named, entities.searchsorted(record.labels), ANY_CLASS),
            )
        return info


def _label_print(record: Record) -> int:
    arrays = (record.boxes, record.labels, record.ignored)
    return short_hash(*(array.tobytes() for array in arrays), repr(record.caption).encode())


def _is_sliver(record: Record) -> bool:
    return is_sliver(record.width, record.height)
