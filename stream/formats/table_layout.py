"""Finding the separator, the header and the decimal mark of a text table from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from kernelcore.errors import DataError

SPACES = " "
# In order of preference: a file with semicolons may have a comma in every number, and any file may have spaces.
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_NUMBER = re.compile(r"(?!\d+\.\d\d?\.\d+$)[-+\u2212]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")  # but not 13.02.2024
_MISSING = ("", "-", "--", "?", ".", "na", "n/a", "#n/a", "nan", "-nan", "null", "none")
MISSING = {spell(word) for word in _MISSING for spell in (str.lower, str.upper, str.title)} | {"NaN"}
TRUTHS = dict.fromkeys(("true", "yes", "on"), 1.0) | dict.fromkeys(("false", "no", "off"), 0.0)
NOT_A_COMMENT = r"(?:N/A|[A-Z/0]+[!?])"  # after a #: a spreadsheet's #N/A or #DIV/0!
_NO_NAME = re.compile(rf"#{NOT_A_COMMENT}|(?i:[-+]?inf(inity)?)")
_UNITS = re.compile(r"|[(\[].*[)\]]|UTC|(?i:°.?|deg(rees?)?(_?(north|east|true|[necfk]))?|m/s|m s-1|hPa)")


@dataclass(frozen=True)
class TableLayout:
    separator: str
    decimal: str
    names: list[str]
    units: list[str]  # of the first columns, if a row below the header gives them
    first_line: int  # the number of lines above the data
    labels: list[int]  # the columns that hold a few words over and over


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == SPACES else [cell.strip() for cell in line.split(separator)]
    text = line.replace("\t", " ").strip() if separator == SPACES else line
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]


def find_layout(lines: list[str]) -> TableLayout:
    """A table without a header gets the names column1, column2 and so on."""
    body = [line for line in lines if line.strip(' \t,;|"') and not _is_comment(line)]
    if not body:
        raise DataError("holds no table")
    late = body[len(body) // 2 :][-20:]
    separator, width = _find_separator(body[: len(body) // 2][:20], late)
    rows = [split(line[_is_comment(line) :], separator) for line in lines]
    sample = [row for row in (split(line, separator) for line in late) if len(row) == width]
    columns = list(zip(*sample, strict=True))
    numeric = [number for number, cells in enumerate(columns) if mostly_numbers(cells)]
    labels = [
        n for n, cells in enumerate(columns) if n not in numeric and 2 * len(set(cells)) <= len(cells) and all(cells)
    ]

    def is_data(number: int) -> bool:
        cells = [rows[number][column] for column in numeric if column < len(rows[number])]
        filled = [cell for cell in cells if cell not in MISSING]
        numbers = sum(map(is_number, filled))
        return not _is_comment(lines[number]) and 2 * len(rows[number]) > width and 2 * numbers > len(filled)

    def is_remark(number: int) -> bool:
        """A comment, or units among which a 1 stands for none."""
        units = [cell for cell in rows[number] if cell and _UNITS.fullmatch(cell)]
        return _is_comment(lines[number]) or (bool(units) and set(filter(is_number, rows[number])) == {"1"})

    first = next(filter(is_data, range(len(rows))), len(rows) if len(body) == 1 else lines.index(body[0]) + 1)
    header = _find_header(rows[:first], width)
    names, units = [], []
    if header is not None:
        # A bad or missing first row is data, not a part of the title.
        below = range(header + 1, first)
        first = next((n for n in below if _has_values(rows[n]) and not is_remark(n)), first)
        names = rows[header]
        if header + 1 < first and any(cell and _UNITS.fullmatch(cell) for cell in rows[header + 1]):
            units = [cell.strip("()[] ") for cell in rows[header + 1]]
        if any(any(cells) for cells in columns[len(names) :]):
            raise DataError(f"the header in row {header + 1} has {len(names)} names for {width} columns; name them all")
    names = [name or f"column{number}" for number, name in enumerate(names + [""] * (width - len(names)), 1)]
    return TableLayout(separator, _find_decimal(rows[first:], separator), names, units, first, labels)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def mostly_numbers(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell not in MISSING]
    return bool(filled) and 2 * sum(map(is_number, filled)) >= len(filled)


def mostly_truths(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell not in MISSING]
    return 2 * sum(cell.lower() in TRUTHS for cell in filled) > len(filled)


def _is_comment(line: str) -> bool:
    return line.startswith("#") and not _NO_NAME.match(line)


def _has_no_names(row: list[str]) -> bool:
    return all(cell in MISSING or _NO_NAME.fullmatch(cell) for cell in row)


def _has_values(row: list[str]) -> bool:
    """Numbers, or what stands in for them. Dashes alone may be units."""
    return any(map(is_number, row)) or (_has_no_names(row) and any(cell.strip("-") for cell in row))


def _find_separator(early: list[str], late: list[str]) -> tuple[str, int]:
    """Of those that split the data, the one that splits the most lines alike: it has the header on its side."""
    early, late = ([re.sub(r'"[^"]*"', "x", line) for line in lines] for lines in (early, late))
    found: list[tuple[int, str, int]] = []
    for separator in _SEPARATORS:
        if separator == SPACES and found:
            break
        widths = Counter(len(line.split(separator.strip(" ") or None)) for line in late)
        if 2 * widths.pop(1, 0) <= len(late) and widths:
            width = max(widths, key=lambda width: (widths[width], width))
            found.append((widths[width] + sum(line.count(separator) == width - 1 for line in early), separator, width))
    return max(found, key=lambda each: each[0])[1:] if found else (",", 1)


def _find_header(rows: list[list[str]], width: int) -> int | None:
    """The fullest row above the data; of equals the last, unless it gives units."""

    def rank(number: int) -> tuple[int, int]:
        words = {cell for cell in rows[number] if not is_number(cell) and not _UNITS.fullmatch(cell)}
        words = set() if _has_no_names(rows[number]) else words
        return min(len(words), width), number

    wide = [number for number, row in enumerate(rows) if len(row) >= max(width - 1, min(width, 2)) and rank(number)[0]]
    return max(wide, key=rank, default=None)


def _find_decimal(rows: list[list[str]], separator: str) -> str:
    """A comma, where it cannot be a thousands mark. Otherwise a number with a comma is reported as a bad cell."""
    numbers = [cell for row in rows for cell in row if "," in cell and is_number(cell)]
    if any(cell.rfind(".") > cell.rfind(",") for cell in numbers):
        return "."
    certain = any(not re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+", cell) for cell in numbers)
    return "," if certain or (numbers and separator == ";") else "."
