"""Phrases of a caption, which grounding data marks by spans of characters."""

from collections.abc import Hashable, Iterable

Span = tuple[int, int]


def phrase_at(caption: str, spans: Iterable[Span]) -> str:
    """The text of the spans. Neighbouring ones, such as one per word, are one stretch of it."""
    runs: list[list[int]] = []
    for start, end in sorted(spans):
        if runs and not caption[runs[-1][1] : start].strip(" -'"):
            runs[-1][1] = max(runs[-1][1], end)
        else:
            runs.append([start, end])
    # A caption may name the same thing twice in the same words.
    texts = dict.fromkeys(caption[start:end].strip() for start, end in runs)
    return ' '.join(filter(None, texts))


class Mentions:
    """Numbers the distinct mentions within each caption from 0."""

    def __init__(self) -> None:
        self._numbers: dict[int, dict[Hashable, int]] = {}

    def number(self, caption: int, mention: Hashable) -> int:
        numbers = self._numbers.setdefault(caption, {})
        return numbers.setdefault(mention, len(numbers))
