"""The text of DART's observation sequence: reading it, merging several, and writing it.

After a header comes a record for each scalar. Records are held as the text that they came in, so that one which
passes through keeps every digit. A record looks like this:

    OBS 65
    225.25                  a line for each copy of the value, and then for each quality control (QC) field
    0.0
    64 66 -1                the previous record in time, the next, and the covariance group
    obdef
    loc3d
    6.28 -1.28 2600.0 3     longitude and latitude in radians, the vertical position, and a code for its kind
    kind
    4                       the type, by its number in the header
    gpsroref 504            any extra lines that the type has
    75611 153005            seconds of the day, and days since 1601
    2.55                    the variance of the error
"""

import bisect
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple, Self

import numpy as np
import pandas as pd

from kernelcore.errors import DataError

MISSING = -888_888.0
UNDEFINED, SURFACE, MODEL_LEVEL, PRESSURE, HEIGHT, SCALE_HEIGHT = -2, -1, 1, 2, 3, 4  # kinds of vertical position
# The first copy and the first QC field of every file that we write.
OBSERVATION, DATA_QC = "observation", "Data QC"
DART_QC = "DART quality control"  # what `filter` made of an observation
# Columns that the reader adds. The first two hold a vertical position that is neither a pressure nor a height.
LEVEL, LEVEL_KIND = "dart_level", "dart_level_kind"
INSTRUMENT = "dart_instrument"  # of the types that have extra lines: the instrument and channel that these name
# An idealised model counts from day 0, in 1601, which no time of ours can be. Such times are read as 400 years later,
# and the dataset's attribute `TIME_SHIFT` says so in seconds.
TIME_SHIFT = "dart_time_shift"

_DAY = 86_400
_DAYS_BEFORE_1970 = 134_774
_DAYS_IN_400_YEARS = 146_097
_RECORDS_AT_ONCE = 20_000
_START = re.compile(rb"(\xef\xbb\xbf)?\s*obs_sequence\s")
_BINARY_START = re.compile(rb"(\x0c\0\0\0|\0\0\0\x0c)obs_sequence")
_HEADER = re.compile(
    rb"obs_(?:type|kind)_definitions\s+\d+\s(?P<types>(?:\s*+\d++\s++\w++)*+)"
    rb"\s*num_copies:\s*(?P<copies>\d+)\s+num_qc:\s*(?P<qcs>\d+)\s+num_obs:\s*(?P<records>\d+)\s+max_num_obs:\s*\d+"
    rb"(?P<labels>.*?)first:\s*-?\d+\s+last:\s*-?\d+",
    re.DOTALL,
)
# No number is spelt with an o or a k, so each part of a record runs up to the next such letter. The lengths, which
# leave room for 10,000 copies, keep the search of a damaged file short.
_RECORD = re.compile(
    rb"OBS\s*+\d++[ \t]*+\n([^o]{0,300000}+)obdef\s++loc3d[ \t]*+\n([^k]{0,999}+)kind\s++(-?\d{1,9})[ \t]*+\n"
)
_RECORD_TEXT = b"OBS %d\n%b\n%d %d %b\nobdef\nloc3d\n%b\nkind\n%d\n%b\n"
# Makes a line of each text that ends in a null, and turns Fortran's 1.0D+02 into 1.0E+02.
_TO_LINES = bytes.maketrans(b"\n\0Dd", b" \nEe")


class ObsSequence(NamedTuple):
    """The content of a file.

    `records` has a row for each record. Its columns of text are `fields` (the copies and the QC fields), `group`,
    `place` and `ending` (any extra lines, the time and the variance). Its columns of numbers are `kind` (the number of
    the type), `seconds` (since 1970) and `variance`.
    """

    types: dict[int, str]
    copies: list[str]
    qc_fields: list[str]
    records: pd.DataFrame

    def take(self, numbers: np.ndarray) -> Self:
        """With only some of the records, which are counted from 0."""
        return self._replace(records=self.records.iloc[numbers])

    def fields(self) -> np.ndarray:
        """The copies and then the QC fields, as (record, field)."""
        width = len(self.copies) + len(self.qc_fields)
        return _numbers(self.records["fields"].tolist(), width, "its copies and QC fields")

    def places(self) -> np.ndarray:
        """Longitude and latitude in radians, the vertical position and the code of its kind, as (record, 4)."""
        return _numbers(self.records["place"].tolist(), 4, "its location")


def is_sequence(head: bytes) -> bool:
    """Whether a file that begins so is an observation sequence, in ASCII or in binary."""
    return bool(_START.match(head) or _BINARY_START.match(head))


def records_of(
    fields: Sequence[bytes], place: Sequence[bytes], kind: np.ndarray, seconds: np.ndarray, variance: np.ndarray
) -> pd.DataFrame:
    """New records, which have no extra lines."""
    ending = list(map(ending_of, seconds.tolist(), variance.tolist()))
    return _table(fields, [b"-1"] * len(kind), place, ending, kind=kind, seconds=seconds, variance=variance)


def places_of(lon: np.ndarray, lat: np.ndarray, level: np.ndarray, code: np.ndarray) -> list[bytes]:
    """The location line of each record, from degrees."""
    columns = (np.radians(lon % 360), np.radians(lat), level, code)
    return [b"%r %r %r %d" % place for place in zip(*(column.tolist() for column in columns), strict=True)]


def ending_of(seconds: int, variance: float) -> bytes:
    """The last two lines of a record, for a time in seconds since 1970."""
    return b"%d %d\n%r" % (seconds % _DAY, seconds // _DAY + _DAYS_BEFORE_1970, variance)


def time_shift(sequence: ObsSequence) -> int:
    """The seconds to add to the times of a sequence: 400 years if they all lie in DART's first century, or else 0."""
    days = sequence.records["seconds"] // _DAY + _DAYS_BEFORE_1970
    return _DAYS_IN_400_YEARS * _DAY if len(days) and days.max() < _DAYS_IN_400_YEARS / 4 else 0


def extra_lines(ending: bytes) -> bytes:
    """What stands before the time and the variance, which for most types is nothing."""
    parts = ending.rsplit(None, 3)
    return parts[0] if len(parts) > 3 else b""


def parse(content: bytes) -> ObsSequence:
    """Read a file. The copy that is the observation, and the QC field that came with it, get the usual labels."""
    if _BINARY_START.match(content):
        raise DataError(
            "is a binary observation sequence; convert it with DART's obs_sequence_tool and "
            "write_binary_obs_sequence = .false."
        )
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not (header := _HEADER.search(content)):
        raise DataError("cut short or damaged: the header of the observation sequence is not whole")
    words = header["types"].decode().split()
    types = dict(zip(map(int, words[::2]), words[1::2], strict=True))
    lines = unicodedata.normalize("NFKC", header["labels"].decode(errors="replace")).split("\n")
    labels = [line.strip(" \t\0") for line in lines[1:-1]]
    copies, count = int(header["copies"]), int(header["copies"]) + int(header["qcs"])
    if len(labels) != count:
        labels = list(filter(None, labels))
    if len(labels) != count:
        raise DataError(f"damaged: the header has {len(labels)} labels for its {count} copies and QC fields")
    records = _parse_records(content, header.end(), int(header["records"]))
    # A negative kind is a place in the model's state, and has no name.
    if unnamed := {kind for kind in records["kind"].unique() if kind >= 0} - types.keys():
        raise DataError(f"damaged: the header does not name the type {min(unnamed)}")
    return ObsSequence(types, _with_observation(labels[:copies]), _with_data_qc(labels[copies:]), records)


def prior_mean_copy(sequence: ObsSequence) -> int | None:
    """Which copy is the mean of the ensemble's forecasts. After several runs of `filter` it is the last."""
    return {label: place for place, label in enumerate(sequence.copies)}.get("prior ensemble mean")


def with_usual_fields(sequence: ObsSequence, *, others: bool = True) -> ObsSequence:
    """With `OBSERVATION` as its first copy and `DATA_QC` as its first QC field, and with or without any `others`."""
    copies = _all_labels([[OBSERVATION], sequence.copies if others else []])
    qc_fields = _all_labels([[DATA_QC], sequence.qc_fields if others else []])
    records = sequence.records.assign(fields=_laid_out(sequence, copies, qc_fields))
    return ObsSequence(sequence.types, copies, qc_fields, records)


def merged(sequences: Sequence[ObsSequence]) -> ObsSequence:
    """The records of several sequences in order of time, with every copy and QC field that any of them has."""
    sequences = [sequence for sequence in sequences if len(sequence.records)]
    copies = _all_labels([[OBSERVATION], *(sequence.copies for sequence in sequences)])
    qc_fields = _all_labels([[DATA_QC], *(sequence.qc_fields for sequence in sequences)])
    kinds: dict[str, int] = {}
    tables = []
    for sequence in sequences:
        records = sequence.records
        used = {kind: sequence.types[kind] for kind in sorted(records["kind"].unique()) if kind >= 0}
        for kind, name in used.items():  # a type keeps its number if that is free
            kinds.setdefault(name, max(kinds.values()) + 1 if kind in kinds.values() else kind)
        renumbered = records["kind"].replace({kind: kinds[name] for kind, name in used.items()})
        tables.append(records.assign(kind=renumbered, fields=_laid_out(sequence, copies, qc_fields)))
    records = pd.concat(tables or [records_of([], [], *np.empty((3, 0), np.int64))])
    types = {int(kind): name for name, kind in kinds.items()}
    return ObsSequence(types, copies, qc_fields, records.sort_values("seconds", kind="stable"))


def write(sequence: ObsSequence, file: BinaryIO) -> None:
    """Write the records, linked in the order that they have."""
    count = len(sequence.records)
    header = [
        "obs_sequence",
        "obs_type_definitions",
        str(len(sequence.types)),
        *(f"{kind} {name}" for kind, name in sorted(sequence.types.items())),
        f"num_copies: {len(sequence.copies)} num_qc: {len(sequence.qc_fields)}",
        f"num_obs: {count} max_num_obs: {count}",
        *sequence.copies,
        *sequence.qc_fields,
        f"first: 1 last: {count}" if count else "first: -1 last: -1",
    ]
    file.write("\n".join([*header, ""]).encode())
    own = range(1, count + 1)
    previous, following = [-1, *own[:-1]], [*own[1:], -1]
    fields, group, place, kind, ending = (
        sequence.records[name].tolist() for name in ("fields", "group", "place", "kind", "ending")
    )
    records = zip(own, fields, previous, following, group, place, kind, ending, strict=False)
    file.writelines(_RECORD_TEXT % record for record in records)


def _parse_records(content: bytes, start: int, expected: int) -> pd.DataFrame:
    if content.find(b",", start) >= 0 or content.find(b"*", start) >= 0:
        # Cray's Fortran puts commas between numbers, and writes "-1, -1" as "2*-1".
        body = content[start:].replace(b", ", b"  ")
        content = re.sub(rb"\b(\d{1,2})\*(\S+)", lambda repeat: b" ".join([repeat[2]] * int(repeat[1])), body)
    parts = _RECORD.split(content)
    heads, places, kinds, endings = (parts[first::4] for first in range(1, 5))
    del parts
    if len(heads) != expected:
        if location := re.search(rb"obdef\s+(loc(?!3d\s)\w+)", content):
            raise DataError(f"has locations of the kind {location[1].decode()}; only loc3d, on the sphere, is read")
        raise DataError(f"cut short or damaged: its header says {expected:,} records, and {len(heads):,} are whole")
    fields, groups = [], []
    for head in heads:
        words = head.rsplit(None, 3)  # the links are left out, since the times give the order
        fields.append(words[0] if len(words) > 3 else b"")
        groups.append(words[-1] if words else b"")
    del heads
    last_words = [b" ".join(ending.rsplit(None, 3)[-3:]) for ending in endings]
    second, day, variance = _numbers(last_words, 3, "its time and variance").T
    is_time = (second >= 0) & (second <= _DAY) & (day >= 0) & (day < 1e7) & (second % 1 == 0) & (day % 1 == 0)
    if not is_time.all():
        raise DataError(f"cut short or damaged: record {is_time.argmin() + 1} does not end with a time and a variance")
    return _table(
        fields,
        groups,
        [place.rstrip() for place in places],
        [ending.rstrip() for ending in endings],
        kind=np.array(list(map(int, kinds)), np.int64),
        seconds=((day - _DAYS_BEFORE_1970) * _DAY + second).astype(np.int64),
        variance=variance,
    )


def _table(
    fields: Sequence[bytes], group: Sequence[bytes], place: Sequence[bytes], ending: Sequence[bytes], **rest: np.ndarray
) -> pd.DataFrame:
    texts = {"fields": fields, "group": group, "place": place, "ending": ending}
    return pd.DataFrame({name: pd.Series(text, dtype=object) for name, text in texts.items()} | rest)


def _numbers(texts: Sequence[bytes], width: int, what: str) -> np.ndarray:
    """The `width` numbers in a part of each record, as (record, width). `what` names that part in a message."""
    table = np.empty((len(texts), width))
    for start in range(0, len(texts), _RECORDS_AT_ONCE):
        some = texts[start : start + _RECORDS_AT_ONCE]
        try:
            table[start : start + len(some)] = _as_table(some, width)
        except ValueError:
            number = _first_faulty(some, width)
            found = b" ".join(some[number].split())[:80].decode(errors="replace")
            raise DataError(f"record {start + number + 1} should have {width} numbers as {what}: {found!r}") from None
    return table


def _as_table(texts: Sequence[bytes], width: int) -> np.ndarray:
    """Raises a `ValueError` unless each text is `width` numbers."""
    lines = io.BytesIO(b"\0".join(texts).translate(_TO_LINES))
    table = pd.read_csv(lines, sep=r"\s+", header=None, dtype=float, keep_default_na=False, na_values=["NaN"])
    if table.shape != (len(texts), width):
        raise ValueError
    return table.to_numpy()


def _first_faulty(texts: Sequence[bytes], width: int) -> int:
    def has_a_fault_by(last: int) -> bool:
        try:
            _as_table(texts[: last + 1], width)
        except ValueError:
            return True
        return False

    return bisect.bisect_left(range(len(texts)), True, key=has_a_fault_by)


def _with_observation(copies: list[str]) -> list[str]:
    """As `filter` does, take the first copy that has the word in its label, such as "NCEP BUFR observation"."""
    place = next((place for place, label in enumerate(copies) if OBSERVATION in label.lower()), None)
    if place is None:
        raise DataError(f"has no copy with the word {OBSERVATION!r} in its label, and so no measured values")
    return [*copies[:place], OBSERVATION, *copies[place + 1 :]]


def _with_data_qc(fields: list[str]) -> list[str]:
    """The first QC field is the producer's, whatever its label, unless it is DART's own."""
    return [DATA_QC, *fields[1:]] if fields and fields[0] != DART_QC else fields


def _numbered(labels: list[str]) -> list[tuple[str, int]]:
    """Each label with how often it has come so far, since a file that went through `filter` twice repeats some."""
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append((label, seen[label]))
    return numbered


def _all_labels(lists: list[list[str]]) -> list[str]:
    return [label for label, _ in dict.fromkeys(each for labels in lists for each in _numbered(labels))]


def _laid_out(sequence: ObsSequence, copies: list[str], qc_fields: list[str]) -> Sequence[bytes]:
    """The `fields` of each record in a file that has these. One that a record lacks is missing, or 0 if `DATA_QC`."""
    own, wanted = _numbered(sequence.copies + sequence.qc_fields), _numbered(copies + qc_fields)
    if own == wanted:
        return sequence.records["fields"].to_numpy()
    absent = {each: b"0.0" if each[0] == DATA_QC else b"%r" % MISSING for each in wanted}

    def lay_out(fields: bytes) -> bytes:
        words = absent | dict(zip(own, fields.split(), strict=True))
        return b"\n".join(map(words.__getitem__, wanted))

    return list(map(lay_out, sequence.records["fields"]))
