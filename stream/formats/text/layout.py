"""Finding the separator, the header and the decimal mark of a text table from its first lines."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kernelcore.errors import DataError
from stream.formats.text import headings
from stream.formats.text.numbers import MISSING, find_decimal, is_number, mostly_numbers

SPACES = " "
# In order of preference: a file with semicolons may have a comma in every number, and any file may have spaces.
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
TRUTHS = dict.fromkeys(("true", "yes", "on"), 1.0) | dict.fromkeys(("false", "no", "off"), 0.0)
# A Campbell logger's first row, whose serial numbers would pass for data.
_STATION_ROW = re.compile(r'"?(TOA5|TOACI1)\b')


@dataclass(frozen=True)
class TableLayout:
    separator: str
    decimal: str | None  # None if no cell shows which it is
    names: list[str]
    units: list[str]  # of the first columns, if a row below the header gives them
    first_line: int  # the number of lines above the data
    labels: list[int]  # the columns that hold a few words over and over
    missing: frozenset[str]  # the cells that mean no value


class _Split(NamedTuple):
    separator: str
    width: int  # the number of cells that it gives
    lines: int  # that have so many


def split(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == SPACES else [cell.strip() for cell in line.split(separator)]
    text = line.replace("\t", " ").strip() if separator == SPACES else line
    return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]


def find_layout(lines: list[str], missing: frozenset[str] = MISSING) -> TableLayout:
    """Work out the layout from the first lines. A table without a header gets the names column1, column2 and so on."""
    if lines and _STATION_ROW.match(lines[0]):
        lines = ["", *lines[1:]]
    body = [line for line in lines if line.strip(' \t,;|"') and not _is_comment(line)]
    if not body:
        raise DataError("holds no table")
    late = body[len(body) // 2 :][-20:]
    separator, width, _ = _find_separator(body[: len(body) // 2][:20], late)
    rows = [split(line[_is_comment(line) :], separator) for line in lines]
    sample = [row for row in (split(line, separator) for line in late) if len(row) == width]
    columns = list(zip(*sample, strict=True))
    numeric = [number for number, cells in enumerate(columns) if mostly_numbers(cells, missing)]
    labels = [
        n for n, cells in enumerate(columns) if n not in numeric and 2 * len(set(cells)) <= len(cells) and all(cells)
    ]

    def is_data(number: int) -> bool:
        cells = [rows[number][column] for column in numeric if column < len(rows[number])]
        filled = [cell for cell in cells if cell not in missing]
        numbers = sum(map(is_number, filled))
        return not _is_comment(lines[number]) and 2 * len(rows[number]) > width and 2 * numbers > len(filled)

    def is_bad_data(number: int) -> bool:
        """Whether a row below the header is data, though its values are bad or missing."""
        row = ["NA" if cell and cell in missing - MISSING else cell for cell in rows[number]]
        return headings.has_values(row) and not _is_comment(lines[number]) and not headings.is_units_with_ones(row)

    first = next(filter(is_data, range(len(rows))), len(rows) if len(body) == 1 else lines.index(body[0]) + 1)
    header = headings.find_header(rows[:first], width, filled=sum(map(any, columns)))
    names: list[str] = []
    units: list[str] = []
    if header is not None:
        first = next(filter(is_bad_data, range(header + 1, first)), first)
        names = rows[header]
        while not numeric and first < len(rows) and headings.describes(rows[first], names):  # of a table with no data
            first += 1
        units = headings.find_units(names, rows[header + 1 : first])
        if any(any(cells) for cells in columns[len(names) :]):
            raise DataError(f"the header in row {header + 1} has {len(names)} names for {width} columns; name them all")
    names = [name or f"column{number}" for number, name in enumerate(names + [""] * (width - len(names)), 1)]
    decimal = find_decimal(itertools.chain.from_iterable(rows[first:]), separator)
    return TableLayout(separator, decimal, names, units, first, labels, missing)


def mostly_truths(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell not in MISSING]
    return 2 * sum(cell.lower() in TRUTHS for cell in filled) > len(filled)


def _is_comment(line: str) -> bool:
    return line.startswith(("#", "```")) and not headings.is_spreadsheet_error(line)


def _has_commas_only_in_numbers(lines: list[str]) -> bool:
    """Whether, split at spaces, the lines have no other separator than the commas within numbers such as 1,5."""
    marked = [word for line in lines for word in line.split(" ") if re.search(r"[\t;|,]", word)]
    return all(is_number(word) and not word.endswith(",") for word in marked)


def _find_separator(early: list[str], late: list[str]) -> _Split:
    """Of those that split the data, the one that splits the most lines alike: it has the header on its side."""
    early, late = ([re.sub(r'"[^"]*"', "x", line) for line in lines] for lines in (early, late))
    found: list[_Split] = []
    for separator in _SEPARATORS:
        if separator == SPACES and found and not _has_commas_only_in_numbers(late):
            break
        widths = Counter(len(line.split(separator.strip(" ") or None)) for line in late)
        if 2 * widths.pop(1, 0) <= len(late) and widths:
            width = max(widths, key=lambda width: (widths[width], width))
            alike = widths[width] + sum(len(line.split(separator.strip(" ") or None)) == width for line in early)
            found.append(_Split(separator, width, alike))
    return max(found, key=lambda each: each.lines, default=_Split(",", 1, 0))
