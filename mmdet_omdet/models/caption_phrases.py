"""Guess which phrases of an English caption name things."""

import re

DETERMINERS = 'a an the some several another his her their its one two three four five'
LINKS = (
    'about above across against along and are around at behind below beneath beside between by '
    'for from has have in inside into is near next of off on onto or outside over that through '
    'to toward towards under was were which while who with'
)
BOUNDARY = re.compile(
    rf'[,.;:!?](?:\s|$)|(?<!\S)(?:{LINKS.replace(" ", "|")})(?!\S)'
    rf'|\s(?=(?:{DETERMINERS.replace(" ", "|")})\s)',
    re.IGNORECASE,
)


def caption_phrases(caption: str) -> list[str]:
    """The stretches between punctuation and linking words; a determiner starts a new one."""
    phrases = [phrase for piece in BOUNDARY.split(caption) if (phrase := piece.strip())]
    return list(dict.fromkeys(phrases)) or [caption]
