"""A data set that was found on disk, and its splits."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from mmdet_omdet.collector import collector_paused
from mmdet_omdet.errors import UserError
from mmdet_omdet.formats.annotations import Layout
from mmdet_omdet.formats.discovery.assembly import assemble
from mmdet_omdet.formats.discovery.division import divide, has_objects, without
from mmdet_omdet.formats.records import Split
from mmdet_omdet.formats.split_names import is_split_name, role_of


class DataSource:
    """What ``open_data`` returns. Each split is parsed when it is first asked for.

    Attributes:
        name: A short name, from the folder or file.
        root: The folder that was given, or that of the file.
        notes: What the user should know about the data set as a whole.
    """

    def __init__(self, name: str, root: Path, layout: Layout) -> None:
        self.name = name
        self.root = root
        self.format = layout.format
        self.splits = tuple(layout.splits)
        self.notes = layout.notes
        self._layout = layout
        self._read: dict[str, Split] = {}

    def read_leniently(self, split: str) -> Split:
        """Like ``read``, but a split without any usable image is no error."""
        name = self._resolve(split)
        if name not in self._read:
            with collector_paused():
                self._read[name] = assemble(name, self._layout.splits[name]())
        return self._read[name]

    def read(self, split: str) -> Split:
        """One split by its name; ``val`` also finds ``valid`` or ``val2017``."""
        result = self.read_leniently(split)
        if not result.records:
            raise self._nothing_in(result)
        return result

    def read_training(self) -> Split:
        """What to train and rank on. It shares no image with ``read_held_out``."""
        return self._division[0]

    def read_held_out(self, prefer: str = 'val') -> Split:
        """The validation split, or with ``prefer='test'`` the test split if it has labels."""
        return (role_of(prefer) == 'test' and self.own_test()) or self._division[1]

    def undivided(self) -> Split | None:
        """The split that is divided for training, or None if there is a validation split."""
        training, validation, _ = self._given
        return None if validation else training

    def own_test(self) -> Split | None:
        """The data set's test split, if it has labels and is not what is trained on."""
        return self._given[2]

    def contains(self, folder: Path, splits: Sequence[Split]) -> bool:
        """Whether ``folder`` lies among the annotations, or among the images of ``splits``."""
        data = [self.root, *(Path(split.records[0].image).parent for split in splits)]
        data = [path.resolve() for path in data]
        # Images on another disk have only a distant folder in common with their annotations.
        if data[0].anchor == data[1].anchor:
            home = Path(os.path.commonpath(data[:2]))
            data += [home] if len(data[0].parts) - len(home.parts) <= 2 else []
        return any(map(folder.resolve().is_relative_to, data))

    def keep_clear_of(self, folder: Path, split: Split, option: str) -> None:
        """Refuse a default output folder that ``contains`` finds, and name the option for it."""
        if self.contains(folder, [split]):
            raise UserError(
                f'The results would land inside the data set, in {folder.absolute()}. '
                f'Give {option} DIR.'
            )

    def _resolve(self, split: str) -> str:
        if split in self.splits:
            return split
        matches = [name for name in self.splits if name.lower() == split.lower()]
        if not matches and is_split_name(split) and not split[-1].isdigit():
            matches = self._with_role(role_of(split))
        if len(matches) != 1:
            raise UserError(
                f'{self.name} has no split {split!r}. Its splits are: {", ".join(self.splits)}.'
            )
        return matches[0]

    def _with_role(self, role: str | None) -> list[str]:
        names = (name for name in self.splits if name not in self._layout.extras)
        return [name for name in names if role_of(name) == role]

    def _first_usable(self, *roles: str | None) -> Split | None:
        for role in roles:
            splits = map(self.read_leniently, self._with_role(role))
            usable = [split for split in splits if any(map(has_objects, split.records))]
            if len(usable) > 1:
                raise UserError(
                    f'{self.root} has several splits that could serve as {role or "the data set"}: '
                    f'{", ".join(split.name for split in usable)}. '
                    'Give the folder or annotation file of the one you mean.'
                )
            if usable:
                return usable[0]
        return None

    @cached_property
    def _division(self) -> tuple[Split, Split]:
        training, validation, _ = self._given
        return (training, validation) if validation else divide(training, self.name)

    @cached_property
    def _given(self) -> tuple[Split, Split | None, Split | None]:
        """The splits for training, validation and testing, as the data set defines them."""
        notes = list(self.notes)
        test = self._first_usable('test')
        if self._layout.protocol and test and self._first_usable(self._layout.protocol[0]):
            training, validation = map(self._first_usable, self._layout.protocol)
        else:
            validation = self._first_usable('val', 'minival')
            training = self._first_usable('train', 'trainval', None)
            for name in self._with_role('train') + self._with_role('val'):
                if name not in [split.name for split in (training, validation) if split]:
                    notes.append(f'Not used: {self._nothing_in(self.read_leniently(name))}')
        training = training or validation or test
        if training is None:
            raise self._nothing_in(self.read_leniently(self.splits[0]))
        # A split that holds all the training images, as `val: images/train` does, holds none out.
        held_out: list[Split | None] = []
        for split in (validation, test):
            rest = without(training, split) if split else training
            is_apart = any(map(has_objects, rest.records))
            training = rest if is_apart else training
            held_out.append(split if is_apart else None)
        training = replace(training, problems=[*notes, *training.problems])
        validation, test = held_out
        return training, validation, test

    def _nothing_in(self, split: Split) -> UserError:
        where = f'the split {split.name!r} of {self.name}'
        if split.left_out and not split.records:
            return UserError(
                f'No image of {where} can be used. {" ".join(split.problems)} '
                'If the images are kept elsewhere, give their folder with --images.'
            )
        remedy = f'`omdet inspect {self.root}` shows what was read.'
        return UserError(' '.join([f'There are no boxes in {where}.', *split.problems, remedy]))
