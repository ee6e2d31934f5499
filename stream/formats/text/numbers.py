"""Numbers as they are typed: with a decimal point or comma, with marks between thousands, or left out."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

_MISSING = ("", "-", "--", "---", "\u2013", "\u2014", "?", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan")
MISSING = frozenset(
    {spell(word) for word in (*_MISSING, "null", "none") for spell in (str.lower, str.upper, str.title)} | {"NaN"}
)
_SPACERS = " '\u2019\u2009\u202f"  # marks that can only be between thousands
_NUMBER = re.compile(
    r"(?!\d+\.\d\d?\.\d+$)"  # 13.02.2024 is a date
    rf"[-+\u2212]?(\d[\d.,]*|[.,]\d+|\d{{1,3}}([{_SPACERS}]\d{{3}})+([.,]\d*)?)([eE][-+]?\d+)?"
)
_SAMPLE = 200
_EITHER_WAY = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 may be a little over one, or over a thousand


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def mostly_numbers(cells: Iterable[str], missing: frozenset[str] = MISSING) -> bool:
    filled = [cell for cell in cells if cell not in missing]
    return bool(filled) and 2 * sum(map(is_number, filled)) >= len(filled)


def find_decimal(cells: Iterable[str], separator: str) -> str | None:
    """The decimal mark that some cells show, or None if they leave it open."""
    cells = [cell for cell in cells if "," in cell or "." in cell]
    with_comma = [cell for cell in cells if "," in cell and is_number(cell)]
    if "," in (shown := set(map(_decimal_shown, with_comma))) and "." not in shown:
        return ","
    if "." in shown:
        return "."
    if by_points := next(filter(None, (_decimal_shown(cell) for cell in cells if is_number(cell))), None):
        return by_points
    return "," if with_comma and separator == ";" else None


def to_numbers(words: pd.Series, decimal: str | None) -> np.ndarray:
    """Read one column of text as float64, with NaN for what is no number or may be two different ones."""
    words = words.str.replace("\u2212", "-")
    decimal = decimal or find_decimal(words[words.str.contains("[.,]")].iloc[:_SAMPLE], "")
    point, thousands = (",", ".") if decimal == "," else (".", ",")
    marks = f"[{thousands}{_SPACERS}]"
    grouped = words.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({marks}\d{{2,3}})*{marks}\d{{3}}([{point}]\d*)?")
    if grouped.any():
        doubtful = grouped & words.str.fullmatch(_EITHER_WAY)
        if doubtful.any() and not _marks_thousands(words[~grouped], (grouped & ~doubtful).any(), decimal):
            words = words.mask(doubtful)
        words = words.mask(grouped, words.str.replace(marks, "", regex=True))
    plain = words.str.replace(",", ".") if decimal == "," else words
    return pd.to_numeric(plain, errors="coerce").to_numpy(np.float64, na_value=np.nan, copy=True)


def _decimal_shown(number: str) -> str | None:
    if re.fullmatch(_EITHER_WAY, number):
        return None
    last = max(".,", key=number.rfind)
    return last if number.count(last) == 1 else ".,".replace(last, "")


def _marks_thousands(ungrouped: pd.Series, is_shown: bool, decimal: str | None) -> bool:
    """Whether the mark in a cell such as 1,234 is between thousands.

    It is if another cell of the column shows that, or if the table has the other decimal mark and the column holds
    whole numbers. Among fractions it may be a decimal mark that was typed by hand.
    """
    has_fractions = ungrouped.str.contains(r"[.,]\d").any()
    return is_shown or (decimal is not None and not has_fractions)
