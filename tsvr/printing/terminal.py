"""Text from files, made safe for a terminal."""


def printable(text: str) -> str:
    """A file's name may hold line breaks or a terminal's escape codes."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
