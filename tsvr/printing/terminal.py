"""Text from files, made safe for a terminal."""


def printable(text: str) -> str:
    """Spell out line breaks and escape codes, which a file's name or attributes may hold."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
