"""What all the pictures share: their size, fonts and labels."""

import textwrap

import matplotlib as mpl

WIDTH_INCHES = 12.0
ACCENT = "#d6481f"

# Decorates a function that draws. Names and units come from the user's file, so a dollar sign must stay one.
styled = mpl.rc_context({"font.size": 9, "axes.titlesize": 10, "figure.titlesize": 11, "text.parse_math": False})


def labelled(quantity: str, unit: str) -> str:
    """A label short enough for the side of a panel."""
    words = textwrap.shorten(quantity.replace("_", " "), 32, placeholder="…")
    return f"{words} ({unit[:20]})" if unit else words
