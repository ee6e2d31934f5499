"""The one reader of text tables: CSV and its relatives, as people save them."""

import csv
import io
import re
import shlex
import unicodedata
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.formats.files import naming, plain_file
from stream.formats.secret_urls import hide
from stream.formats.text.headings import SPREADSHEET_ERROR, name_and_units
from stream.formats.text.layout import SPACES, TRUTHS, TableLayout, find_layout, mostly_truths, split
from stream.formats.text.numbers import MISSING, mostly_numbers, to_numbers

_SAMPLE_BYTES = 1 << 20
_SAMPLE_LINES = 200
_CODE = re.compile(r"[-+]?(0\d+|\d{16,}|\d+[eE]\d+)")  # a float is sure of only 15 digits
_COMMENT = re.compile(rf"#(?<![^\r\n]#)(?!{SPREADSHEET_ERROR})[^\r\n]*".encode())  # a line that begins with #
_QUOTED = rb'(?<![^\s;|,])"(?:[^"]|"")*+"(?![^\s;|,])'  # a whole cell, which may span lines
_COMMENT_OR_QUOTED = re.compile(rb"%s|(?P<quoted>%s)" % (_COMMENT.pattern, _QUOTED))
# What may follow the data: a spreadsheet's totals, or the end of a code fence.
_FOOTER = re.compile(
    rb'(?i)(?<=[\r\n])[ \t,;|"]*((grand )?totals?|sum|average|mean):?"?[ \t,;|][^\r\n]*[\s,;|]*\Z|```\s*\Z'
)
_FOOTER_BYTES = 1 << 14
_ROWS_OF_A_FORM = 100  # fewer may all have the same number of decimals by chance


class TextTable:
    """Named columns, whose rows are reported by their line in the file.

    A name is matched exactly, or else ignoring letter case, or else ignoring the units in the heading too.
    """

    def __init__(self, frame: pd.DataFrame, layout: TableLayout, content: bytes, source: str = "") -> None:
        self._frame = frame
        self._layout = layout
        self._content = content
        self._prefix = f"{source}: " if source else ""
        self._columns = [column for _, column in frame.items()]
        self.names: list[str] = layout.names[: frame.shape[1]]

    def __len__(self) -> int:
        return len(self._frame)

    def find(self, name: str) -> str:
        """The column's name as the file spells it."""
        return self.names[self._position(name)]

    def units(self, name: str) -> str:
        """What the column's heading, or else a row below the header, gives as its units."""
        position = self._position(name)
        return name_and_units(self.names[position])[1] or "".join(self._layout.units[position : position + 1])

    def line(self, row: int) -> int:
        """The line of the file, counted from 1, that holds a row."""
        return int(self._frame.index[row]) + self._layout.first_line + 1

    def is_numeric(self, name: str) -> bool:
        """Whether the column is meant to hold numbers: at least half of its filled cells do."""
        cells = self._cells(name)
        if cells.dtype.kind in "fiu":
            return True
        sample = _sample(cells)
        return self._layout.missing.issuperset(sample) or mostly_numbers(sample, self._layout.missing)

    def is_switch(self, name: str) -> bool:
        """Whether the column says only true and false, yes and no, or on and off, which `numbers` gives as 1 and 0."""
        cells = self._cells(name)
        return cells.dtype.kind not in "fiu" and mostly_truths(_sample(cells)) and not self._parse(cells)[1].any()

    def is_code(self, name: str) -> bool:
        """Whether a column has cells that would not survive as numbers, such as 00123, A7, 3E2345 or twenty digits."""
        numbers, bad = self._parse(self._cells(name))
        if bad.any():
            return True
        is_whole = (numbers == np.rint(numbers))[~np.isnan(numbers)].all()
        return bool(is_whole) and any(map(_CODE.fullmatch, self.coded_text(name)[1]))

    def numbers(self, name: str, *, allow_missing: bool = True, advice: str = "") -> np.ndarray:
        """A column in float64, NaN where a cell is empty or says NA.

        Any other cell is a `DataError`. If it has no digits, the message ends with `advice`, with the cell for {}.
        """
        cells = self._cells(name)
        numbers, bad = self._parse(cells)
        if not allow_missing:
            bad |= ~np.isfinite(numbers)
        if bad.any():
            row = int(bad.argmax())
            cell = cells.iloc[row]
            fault = "the value is missing" if pd.isna(cell) else f"{str(cell)[:40]!r} is not a number"
            if not pd.isna(cell) and not re.search(r"\d", str(cell)):
                fault += advice.format(shlex.quote(str(cell).strip()[:40]))
            raise DataError(f"{self.locate(row, name)}: {fault}")
        return numbers

    def text(self, name: str) -> np.ndarray:
        """A column as the file spells it, empty where a cell is missing."""
        codes, words = self.coded_text(name)
        return words[codes]

    def coded_text(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """As `text`, in the form of an index for each row and the words that are indexed."""
        cells = self._cells(name)
        kind = cells.cat.categories.dtype if isinstance(cells.dtype, pd.CategoricalDtype) else cells.dtype
        if not isinstance(kind, pd.StringDtype) and cells.notna().any():
            position = self._position(name)
            cells = _read_cells(self._content, self._layout, as_text=position)[position].loc[cells.index]
        codes, words = cells.array.factorize()
        return codes, np.array([*(_composed(str(word).strip()) for word in words.tolist()), ""], dtype=object)

    def locate(self, row: int, name: str) -> str:
        """Where a cell is, to begin a message with."""
        return f"{self._prefix}row {self.line(row)}, column {self.find(name)!r}"

    def _cells(self, name: str) -> pd.Series:
        return self._columns[self._position(name)]

    def _position(self, name: str) -> int:
        found = [number for number, known in enumerate(self.names) if known == name]
        wanted = name.strip().lower()
        found = found or [number for number, known in enumerate(self.names) if known.lower() == wanted]
        found = found or [n for n, known in enumerate(self.names) if name_and_units(known)[0].lower() == wanted]
        if len(found) > 1:
            raise DataError(f"{self._prefix}{len(found)} columns are named {name!r}; rename all but one")
        if not found:
            raise DataError(f"{self._prefix}no column {name!r}; the columns are {listing(self.names)}")
        return found[0]

    def _parse(self, cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        if cells.dtype.kind in "fiu":
            return cells.to_numpy(np.float64, copy=True), np.zeros(len(cells), bool)
        words = cells.astype("string").fillna("").str.strip()
        missing = words.isin(self._layout.missing).to_numpy()
        if mostly_truths(_sample(cells)):
            words = words.str.lower().replace({word: str(number) for word, number in TRUTHS.items()})
        numbers = to_numbers(words.mask(missing, ""), self._layout.decimal)
        return numbers, np.isnan(numbers) & ~missing


def read_table(source: str | Path, missing: Iterable[str] = ()) -> TextTable:
    """Read UTF-8 text, plain or gzipped, whose cells are set apart by commas, semicolons, tabs, bars or spaces.

    Titles above the header, comments that begin with #, and empty rows are passed over. In a table of one column, an
    empty row among the data is a missing value. So is a cell that says NA or the like, or one of the words `missing`.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "buoy.csv")
    ...     _ = path.write_text("hour;speed (m/s)\\n1;7,5\\n2;MM\\n")
    ...     table = read_table(path, missing=["MM"])
    >>> table.numbers("speed").tolist(), table.units("speed")
    ([7.5, nan], 'm/s')
    """
    with naming(source), plain_file(source) as path:
        return parse_table(path.read_bytes(), str(hide(source)), missing)


def parse_table(content: bytes, source: str = "", missing: Iterable[str] = ()) -> TextTable:
    """As `read_table`, for content that is already in memory. `source` begins the messages about cells."""
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise DataError("UTF-16 text is not read; save it as CSV UTF-8")
    if b"\0" in content:
        raise DataError("not a text table; save a spreadsheet as CSV UTF-8")
    if not content.isascii():
        content = content.removeprefix(b"\xef\xbb\xbf").replace("\N{NO-BREAK SPACE}".encode(), b" ")
    if footer := _FOOTER.search(content, max(0, len(content) - _FOOTER_BYTES)):
        content = _without_footer(content, footer)
    lines = re.split(rb"\r\n|\r|\n", content[:_SAMPLE_BYTES], maxsplit=_SAMPLE_LINES)
    whole = lines if len(content) <= _SAMPLE_BYTES and len(lines) <= _SAMPLE_LINES else lines[:-1]
    try:
        layout = find_layout(_join_quoted_lines(whole), MISSING.union(missing))
    except csv.Error as error:
        raise DataError(f"not a text table: {error}") from None
    uncommented = content
    if b"#" in content and _COMMENT.search(content, _start_of_data(content, layout)):
        uncommented = _COMMENT_OR_QUOTED.sub(lambda found: found["quoted"] or b" ", content)
    _refuse_cut_cell(uncommented, layout)
    frame = _read_cells(uncommented, layout)
    width = frame.shape[1]
    while width > 1 and layout.names[width - 1] == f"column{width}" and frame[width - 1].isna().all():
        width -= 1  # left by a separator at the end of each line
    frame = _drop_empty_rows(frame, content, layout, keep_gaps=width == 1)
    return TextTable(frame if width == frame.shape[1] else frame.iloc[:, :width], layout, uncommented, source)


def listing(names: Sequence[str], most: int = 15) -> str:
    """Join names for a message, and count those beyond the first `most`."""
    return ", ".join(name[:60] for name in names[:most]) + (f" and {len(names) - most} more" * (len(names) > most))


def _without_footer(content: bytes, footer: re.Match[bytes]) -> bytes:
    """A last row that begins with a word such as Total is a footer, unless other rows begin with that word too."""
    above = content[: footer.start()]
    is_label = footer[1] and re.search(rb'(?i)[\r\n][ \t,;|"]*' + footer[1], above)
    return content if is_label or len(above.split(maxsplit=2)) < 2 else above


def _refuse_cut_cell(content: bytes, layout: TableLayout) -> None:
    """A last line need not be ended. It was cut if its last cell stops short of a form that the rows above all have."""
    if content.endswith((b"\n", b"\r")):
        return
    lines = content[-_SAMPLE_BYTES:].splitlines()[-_ROWS_OF_A_FORM - 1 :]
    if len(lines) <= _ROWS_OF_A_FORM:
        return
    separator = None if layout.separator == SPACES else layout.separator
    cells = ["".join(_decode(line).rsplit(separator, 1)[-1:]).strip() for line in lines]
    *above, last = (re.sub(r"\d", "0", re.sub(r"^[-+]?\d+", "0", cell)) for cell in cells)
    if len(set(above)) == 1 and last.startswith("0") and last != above[0] and above[0].startswith(last):
        raise DataError(
            f"cut short: the last cell is {cells[-1][:40]!r}, below ones such as {cells[-2][:40]!r}; "
            "if it is whole, end its line"
        )


def _sample(cells: pd.Series) -> list[str]:
    if cells.iloc[:_SAMPLE_LINES].hasnans:
        cells = cells.dropna()
    return [str(cell).strip() for cell in cells.array[:: 1 + len(cells) // 50].tolist()]


def _decode(content: bytes) -> str:
    return _composed(content.decode(errors="replace"))


def _composed(text: str) -> str:
    """With each accent and its letter as one character, as they are typed; macOS may store them apart."""
    return unicodedata.normalize("NFC", text)


def _join_quoted_lines(lines: list[bytes]) -> list[str]:
    """With each row on one line, though a quoted cell spans several. Empty lines keep the others' numbers right."""
    marked = _COMMENT_OR_QUOTED.sub(lambda found: found[0].replace(b"\n", b"\0"), b"\n".join(lines))
    rows = map(_decode, marked.split(b"\n"))
    return [line for row in rows for line in (row.replace("\0", " "), *[""] * row.count("\0"))]


def _start_of_data(content: bytes, layout: TableLayout) -> int:
    above = re.match(rb"(?:[^\r\n]*(?:\r\n|\r|\n|$)){%d}" % layout.first_line, content)
    return above.end() if above else 0


def _read_cells(content: bytes, layout: TableLayout, as_text: int | None = None) -> pd.DataFrame:
    """Read every column in the type that fits it, or one alone as text."""
    stream = io.BytesIO(content)
    stream.seek(_start_of_data(content, layout))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error", pd.errors.ParserWarning)
            return pd.read_csv(
                stream,
                sep=r"\s+" if layout.separator == SPACES else layout.separator,
                decimal=layout.decimal or ".",
                names=range(len(layout.names)),
                usecols=None if as_text is None else [as_text],
                dtype=dict.fromkeys(layout.labels, "category") if as_text is None else str,
                low_memory=as_text is None,  # in chunks, pandas refuses `usecols` where a chunk's rows are all short
                index_col=False,
                na_values=layout.missing,
                keep_default_na=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                encoding_errors="replace",
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        if wide := re.search(r"in line (\d+), saw (\d+)", str(error)):
            raise _wrong_width(int(wide[1]) + layout.first_line, int(wide[2]), layout) from None
        if isinstance(error, pd.errors.ParserWarning):
            raise DataError(f"row {layout.first_line + 1} has more cells than the header") from None
        raise DataError("cut short or damaged: a quotation mark is never closed") from None


def _drop_empty_rows(frame: pd.DataFrame, content: bytes, layout: TableLayout, *, keep_gaps: bool) -> pd.DataFrame:
    """Drop the rows that are blank. Those that say NA stay.

    A short row is refused where its cells may have shifted, or the file was cut.
    """
    unfinished = np.flatnonzero(frame.iloc[:, -1].isna())
    if not len(unfinished):
        return frame
    lines = content.splitlines()[layout.first_line :]
    if len(lines) != len(frame):  # a quoted cell spans lines
        return frame.dropna(how="all")
    comments = {row for row in unfinished.tolist() if _COMMENT.match(lines[row])}
    blank = comments | {row for row in unfinished.tolist() if not lines[row].strip(b' \t,;|"\x1a')}
    suspects = unfinished if layout.separator == SPACES else unfinished[-1:]
    for row in set(suspects.tolist()) - blank:
        cells = len(split(_decode(lines[row]), layout.separator))
        cut = row == len(lines) - 1 and not content.endswith((b"\n", b"\r"))
        if cells < len(layout.names) and (cut or layout.separator == SPACES):
            raise _wrong_width(row + layout.first_line + 1, cells, layout)
    return frame.drop(index=list(blank - _gaps(len(lines), blank, comments) if keep_gaps else blank))


def _gaps(rows: int, blank: set[int], comments: set[int]) -> set[int]:
    """The blank rows of a lone column that are empty cells: those among the data, unless all rows are spaced out."""
    filled = np.setdiff1d(np.arange(rows), list(blank))
    empty = sorted(blank - comments)
    between = np.diff(np.searchsorted(empty, filled))
    if not between.any() or (len(between) > 1 and between.all()):
        return set()
    return {row for row in empty if filled[0] < row < filled[-1]}


def _wrong_width(line: int, cells: int, layout: TableLayout) -> DataError:
    cause = (
        "the file is cut short or a cell is left out" if cells < len(layout.names) else "quote any separator in a cell"
    )
    return DataError(f"row {line} has {cells} cells, not {len(layout.names)}; {cause}")
