"""Which words a model can know, when it has learned only a few names."""

import re
from collections.abc import Sequence
from dataclasses import replace

from mmdet_omdet.formats.annotations import listed
from mmdet_omdet.formats.class_names import match_names
from mmdet_omdet.models.caption_phrases import DETERMINERS
from mmdet_omdet.models.task import Wording
from mmdet_omdet.models.text_encoder import TextEncoder
from mmdet_omdet.progress import note

DETERMINER = re.compile(rf'^\s*(?:{DETERMINERS.replace(" ", "|")})\s+', re.IGNORECASE)


def within_reach(encoder: TextEncoder, request: Wording) -> Wording:
    """``request`` with "a shark" and "Sharks" read as a known "shark", and the rest ``unknown``.

    A phrase that the user gave for a name stands, and so does one of a caption that holds a known
    name.
    """
    phrases, unknown = list(request.phrases), []
    for index, (name, phrase) in enumerate(zip(request.names, request.phrases, strict=True)):
        if phrase != name or phrase in encoder.rows:
            continue
        if known := _known_as(encoder, name) or _known_as(encoder, DETERMINER.sub('', name)):
            phrases[index] = known
        elif not (request.caption and any(_known_as(encoder, part) for part in _parts(name))):
            unknown.append(name)
    return replace(request, phrases=tuple(phrases), unknown=frozenset(unknown))


def note_unknown(names: Sequence[str]) -> None:
    """Say why these names get no boxes."""
    note(
        listed('This model knows only the names that it was trained on. It gives no box for', names)
        + ' Train it on them, use omdet_open, or let it guess with --any-word (any_word=True).'
    )


def _known_as(encoder: TextEncoder, name: str) -> str | None:
    for form in (name, re.sub('(?i)s$', '', name), re.sub('(?i)es$', '', name)):
        if own := match_names([form], encoder.labels):
            return encoder.labels[own[form]]
        if stored := match_names([form], encoder.rows):
            return stored[form]
    return None


def _parts(phrase: str) -> list[str]:
    words = phrase.split()
    return [' '.join(words[i:j]) for j in range(1, len(words) + 1) for i in range(j)]
