"""Judging the measurements: which rows, and which channels of a row, are missing, flagged or marked."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from stream.formats.ioda_names import split_channel
from stream.formats.tables import listing
from stream.readers.columns.columns import Columns, split_level
from stream.readers.columns.conventions import leaf
from stream.readers.columns.flags import listed_numbers
from stream.readers.containers.container import IS_DATETIME
from stream.readers.dataset.screening import Screen
from stream.readers.recipe.recipe import Recipe
from stream.settings.profile import Quantity, Rule
from thinning.points.as_measured import is_described_as_classes


class Quality:
    """A row is rejected if any ordinary variable is bad there, or if every channel is.

    It is made with the rows that lack a value or a position already rejected.
    """

    def __init__(self, columns: Columns, recipe: Recipe) -> None:
        self._columns = columns
        self._recipe = recipe
        self._marks: dict[str, set[str]] = {}  # as they are spelt, by variable of the file
        self._why_bad: dict[str, list[str]] = {name: [] for name in recipe.channel_variables}
        self.screen = Screen(columns.rows)
        self.bad = {name: np.zeros(columns.rows, bool) for name in recipe.channel_variables}
        self._reject_absent()
        for source in (recipe.lat, recipe.lon):
            self.screen.reject("position", "no position", columns[str(source)].absent())

    def apply_rules(self) -> None:
        for rule in self._recipe.reject:
            self.screen.reject("flagged", rule, self._fails(rule))
        for name in self.bad:
            for rule in self._recipe.variables[name].reject:
                self._spoil(name, rule, self._fails(rule))
        self._reject_without_a_channel("flagged")

    def drop_marks(self) -> bool:
        """Take undeclared fill values for missing, and say if there are any. Flagged rows have no say in that."""
        passing = self.screen.passing()
        is_passing = self.screen.reason == 0
        for name, quantity in self._recipe.variables.items():
            for source in (*_needed(quantity), *quantity.background):
                column = self._columns[source]
                stored = column.stored[is_passing & ~self.bad[name]] if name in self.bad else column.stored_at(passing)
                if quantity.direction and source in (quantity.direction, *quantity.background[1:]):
                    # Any angle may be repeated and far from the rest, and one above 360 is rejected anyway.
                    self._drop(source, [code for code in column.find_marks(stored, only_codes=True) if code < 0])
                elif is_described_as_classes(column.name, column.attributes):
                    # Any class may be common and far from the rest, and 99 is a thunderstorm.
                    codes = set(column.find_marks(stored, only_codes=True))
                    codes -= set(listed_numbers(column.attributes.get("flag_values", ())))
                    self._drop(source, [code for code in codes if not 0 <= code < 999])
                else:
                    self._drop(source, column.find_marks(stored))
        for source in self._recipe.vertical:
            self._drop_codes(source, passing, lambda _: True)
        # 999 hPa and a quality index of 99 are ordinary, and so is any count of seconds but a negative one.
        self._drop_codes(self._recipe.pressure, passing, lambda code: code >= 9999)
        self._drop_codes(self._recipe.priority, passing, lambda code: code >= 999)
        if len(self._recipe.time) == 1:
            self._drop_codes(self._recipe.time[0], passing, lambda code: code <= -999)
        if self._marks:
            self._reject_absent()
        return bool(self._marks)

    def apply_bounds(self, outside: dict[str, np.ndarray], rows: np.ndarray) -> None:
        """`outside` says, for each variable, which of `rows` are out of its bounds."""
        for name, failed in outside.items():
            if name not in self.bad:
                self.screen.reject("bounds", f"{name} out of bounds", failed, rows)
            elif failed.any():
                everywhere = np.zeros(self._columns.rows, bool)
                everywhere[rows] = failed
                self._spoil(name, "a value out of bounds", everywhere)
        self._reject_without_a_channel("bounds")

    def bad_at(self, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
        """Each channel, and which of `rows` it is to be blank in. A rejected row shows what was measured."""
        is_passing = self.screen.reason == 0
        for name, bad in self.bad.items():
            yield name, bad & is_passing if len(rows) == len(bad) else (bad & is_passing).take(rows)

    def notes(self) -> list[str]:
        """What a user should hear of, because it may mean that something is wrong with the file."""
        notes = list(self._recipe.notes)
        notes += [
            f"took {listing(sorted(marks))} in {source} for missing; --fill none keeps such values"
            for source, marks in self._marks.items()
        ]
        notes += [
            f"{name} is without its producer's bias correction"
            for name, each in self._recipe.variables.items()
            if each.uncorrected and leaf(str(each.source)) == leaf(each.uncorrected) and not each.bias
        ]
        usable = self.screen.passing()
        if self._columns.rows and not len(usable):
            causes = [f"{rows:,} with {cause}" for cause, rows in self.screen.causes.most_common()]
            return [*notes, f"every row was rejected: {listing(causes)}"]
        is_rejected = self.screen.reason != 0
        if dead := [name for name, bad in self.bad.items() if len(usable) and (bad | is_rejected).all()]:
            why = _either(self._why_bad[name] for name in dead)
            notes.append(f"dead channel{'s' * (len(dead) > 1)} {_channel_list(dead)}: every row has {why}")
        return notes

    def _fails(self, text: str) -> np.ndarray:
        rule = Rule.parse(text)
        column = self._columns[rule.source]
        # Ids such as 3E2345 pass for numbers, most of them infinite.
        if rule.operator in ("==", "!=") and (isinstance(rule.operand, str) or np.isinf(column.stored).any()):
            column = self._columns.label(rule.source)
        return column.fails(rule)

    def _drop_codes(self, source: str | None, rows: np.ndarray, may_be_mark: Callable[[float], bool]) -> None:
        """For a coordinate, in which any value may be repeated and far from the rest."""
        if source and self._columns.has(source) and IS_DATETIME not in (column := self._columns[source]).attributes:
            codes = column.find_marks(column.stored_at(rows), only_codes=True)
            self._drop(source, list(filter(may_be_mark, codes)))

    def _drop(self, source: str, marks: list[float]) -> None:
        if marks:
            self._columns[source].add_fills(marks)
            self._marks.setdefault(split_level(source)[0], set()).update(f"{mark:.7g}" for mark in marks)

    def _reject_absent(self) -> None:
        for name, quantity in self._recipe.variables.items():
            for source in _needed(quantity):
                if name in self.bad:
                    self._spoil(name, "no value", self._columns[source].absent())
                else:
                    self.screen.reject("missing", f"no {source}", self._columns[source].absent())
        self._reject_without_a_channel("missing")

    def _spoil(self, channel: str, cause: str, failed: np.ndarray) -> None:
        if failed.any() and (failed & ~self.bad[channel]).any():
            self.bad[channel] |= failed
            self._why_bad[channel].append(cause)

    def _reject_without_a_channel(self, reason: str) -> None:
        if self.bad and (failed := functools.reduce(operator.and_, self.bad.values())).any():
            self.screen.reject(reason, f"{_either(self._why_bad.values())} in every channel", failed)


def _needed(quantity: Quantity) -> list[str]:
    """The sources without which a quantity has no value."""
    sources = (quantity.source, quantity.plus, quantity.speed, quantity.direction, quantity.bias)
    return [source for source in sources if isinstance(source, str)]


def _channel_list(names: list[str]) -> str:
    numbers = [split_channel(name)[1] for name in names]
    labels = [name if number is None else f"{number} ({name})" for name, number in zip(names, numbers, strict=True)]
    return listing(labels, 20)


def _either(causes: Iterable[list[str]]) -> str:
    distinct = list(dict.fromkeys(cause for some in causes for cause in some))
    return " or ".join(distinct[:3]) + " or the like" * (len(distinct) > 3)
