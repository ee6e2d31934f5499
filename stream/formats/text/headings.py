"""Telling the names of a table's columns from the titles above them and the units below."""

import re

from stream.formats.text.numbers import MISSING, is_number

SPREADSHEET_ERROR = r"(?:N/A|[A-Z/0]+[!?])"  # after a #, as in #N/A or #DIV/0!
_NO_NAME = re.compile(rf"#{SPREADSHEET_ERROR}|(?i:[-+]?inf(inity)?)|[-:=]{{2,}}")  # or a ruled line
_SURELY_UNITS = re.compile(r"|[(\[].*[)\]]|UTC|(?i:°.?|deg(rees?)?([_ ]?(north|east|true|[necfkt]))?|m/s|m s-1|hPa)")
# These may be names too, so they count only in a row that has several, below another row of the same width.
_LIKELY_UNITS = re.compile(
    r"[kmcµu]?[VAWm]|[kh]?Pa|m?s|k?g|k?Hz|K|C|h|mb|-|1|TS|RN|\w{1,7}/\w{1,7}.*|.*(%|\^-?\d)|[YyMmDdHhSs]+([-/:][YyMmDdHhSs]+)+.*"
    r"|(?i:m?volts?|amps?|watts?|met(er|re)s?|kelvin|celsius|percent|unitless|m?bar|knots|kts?|pp[mb]|psu|rpm|mn)"
)
_PROCESSING = re.compile(r"(?i)smp|sample|avg|average|tot|std|min|max|med|mean|wvc|tmx|tmn|smm|inst")
_WITH_UNITS = re.compile(r"""(.+?)\s*[(\[\uff08](?:units?\s*=\s*(["']?)(.*)\2|(.+))[)\]\uff09]""")


def name_and_units(heading: str) -> tuple[str, str]:
    """Split `pressure (hPa)`, `pressure [hPa]` or `pressure[unit="hPa"]`."""
    parts = _WITH_UNITS.fullmatch(heading)
    return (parts[1], parts[4] or parts[3].strip("\"'")) if parts else (heading, "")


def is_spreadsheet_error(line: str) -> bool:
    return _NO_NAME.match(line) is not None


def has_values(row: list[str]) -> bool:
    """Whether a row has numbers, or what stands in for them. Dashes alone may be units."""
    return any(map(is_number, row)) or (_has_no_names(row) and any(cell.strip("-:=") for cell in row))


def is_units_with_ones(row: list[str]) -> bool:
    """Whether the only numbers of a row are ones that stand for no unit."""
    return any(cell and _SURELY_UNITS.fullmatch(cell) for cell in row) and set(filter(is_number, row)) == {"1"}


def find_header(rows: list[list[str]], width: int, filled: int) -> int | None:
    """Which of the rows above the data names the `width` columns, of which `filled` hold something.

    It is the fullest, and of equals the last, unless that only describes the row above it.
    """

    def names_in(number: int) -> int:
        words = {cell for cell in rows[number] if not is_number(cell) and not _SURELY_UNITS.fullmatch(cell)}
        return 0 if _has_no_names(rows[number]) else min(len(words), max(filled, 1))

    wide = [n for n, row in enumerate(rows) if len(row) >= max(width - 1, min(width, 2)) and names_in(n)]
    header = max(reversed(wide), key=names_in, default=None)
    while header and header - 1 in wide and describes(rows[header], rows[header - 1]):
        header -= 1
    return header


def find_units(names: list[str], below: list[list[str]]) -> list[str]:
    """The units that the rows between the header and the data give, if any."""
    for row in below[:2]:
        is_sure = any(cell and _SURELY_UNITS.fullmatch(cell) for cell in row)
        if is_sure or (describes(row, names) and not all(map(_PROCESSING.fullmatch, filter(None, row)))):
            return [cell.strip("()[] ") for cell in row]
    return []


def describes(row: list[str], above: list[str]) -> bool:
    """Whether a row gives the units of the one above it, or how a logger worked its values out."""
    cells = list(filter(None, row))
    known = [
        cell for cell in cells if any(each.fullmatch(cell) for each in (_SURELY_UNITS, _LIKELY_UNITS, _PROCESSING))
    ]
    if len(row) != len(above) or len(row) < 2 or 2 * len(known) <= len(cells):
        return False
    # A title has empty cells above the names. So may a row of units, above a logger's row.
    is_covered = all(upper or not cell for upper, cell in zip(above, row, strict=True))
    return is_covered or all(map(_PROCESSING.fullmatch, cells))


def _has_no_names(row: list[str]) -> bool:
    return all(cell in MISSING or _NO_NAME.fullmatch(cell) for cell in row)
