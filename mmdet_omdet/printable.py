"""Names come from users' files, and must not steer the terminal."""


def printable(text: str) -> str:
    """``text`` with its control characters written as escapes."""
    return ''.join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
