"""What an image is asked for: as words, and as the tensors that the head reads."""

import math
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True)
class Wording:
    """An image's labels, what the text tower is told for each, and perhaps a caption.

    Attributes:
        unknown: The names that the model cannot know. They get no boxes.
    """

    names: tuple[str, ...]
    phrases: tuple[str, ...]
    caption: str | None = None
    unknown: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Task:
    """One pass of the head over one image.

    Attributes:
        image: Index of the image in its batch.
        phrases: What the text tower is told for each label.
        label_ids: The position of each phrase's label in the caller's list.
        caption: The task in grounding. In detection the labels are the task.
    """

    image: int
    phrases: tuple[str, ...]
    label_ids: tuple[int, ...]
    caption: str | None = None


@dataclass
class EncodedTasks:
    """R tasks, padded to t tokens and k labels.

    Attributes:
        images: (R,) index of each task's image.
        tokens, token_padding: (R, t, d) and (R, t): T of Eq. 2.
        labels, label_padding: (R, k, d) and (R, k): L of Eq. 5.
    """

    images: Tensor
    tokens: Tensor
    token_padding: Tensor
    labels: Tensor
    label_padding: Tensor


def chunked_tasks(image: int, request: Wording, limit: int) -> list[Task]:
    """Divide any number of labels into tasks of nearly equal size, at most ``limit`` each.

    The labels are sorted first, so that the order in which they were given changes nothing.
    """
    first_position = {name: index for index, name in reversed(list(enumerate(request.names)))}
    known = first_position.keys() - request.unknown
    ordered = sorted((request.phrases[first_position[name]], name) for name in known)
    count = math.ceil(len(ordered) / limit)
    return [
        Task(
            image,
            tuple(phrase for phrase, _ in ordered[start::count]),
            tuple(first_position[name] for _, name in ordered[start::count]),
            request.caption,
        )
        for start in range(count)
    ]
