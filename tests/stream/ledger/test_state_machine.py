"""Under any order of arrivals, copies, corrections, reused names, rolling files, other products, moved output and
restarts, the ledger publishes the rows that a simple model says."""

import collections
import contextlib
import datetime
import gzip
import hashlib
import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import stream
from stream.formats.publish import move_into_place
from tests.stream.ledger.conftest import EVERY_ROW
from tests.stream.runs.conftest import configured
from tests.support.runs import csv_rows, table, working_in_process

SETTINGS = configured(**EVERY_ROW, cluster_workers=1)
names = st.sampled_from(["a.csv", "b.csv", "latest.csv", "z/a.csv"])
days = st.sampled_from([1, 2])
picks = st.integers(0, 20)


class Version(NamedTuple):
    """One content of the granule that was observed at `when`. Its value is its own."""

    when: str
    value: int
    rows: int

    @property
    def content(self):
        return table(self.when, self.value, rows=self.rows).encode()


class Model:
    """The latest version of each granule is the one that is published. A file's old content comes back only if it
    replaces the latest."""

    def __init__(self):
        self.latest = {}  # by time of observation
        self.seen = set()
        self.last_at = {}  # by path
        self.was_at = collections.defaultdict(set)  # the times that each name has held
        self.turns = collections.Counter()  # how often each value has become the latest

    def take(self, path, version):
        if version not in self.seen or self.last_at.get(path) == self.latest[version.when] != version:
            self.latest[version.when] = version
            self.turns[version.value] += 1
        self.seen.add(version)
        self.last_at[path] = version
        self.was_at[path.removesuffix(".gz")].add(version.when)


def sst_counts(rows):
    return collections.Counter(round(float(row["sst"])) for row in rows if "sst" in row)


class LedgerMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.stack.enter_context(working_in_process())
        self.root = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.output = self.root / "output"
        self.files = {}
        self.model = Model()
        self.numbers = itertools.count(1)
        self.others = collections.defaultdict(dict)  # by variable, the value that each time and place was last given
        self.rolled = 0

    def teardown(self):
        with self.stack:
            if self.files:
                self.run()

    def put(self, name, version):
        (path := self.root / "feed" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(version.content) if name.endswith(".gz") else version.content)
        self.files[name] = version

    def correction(self, pick, rows):
        """A name that has held a granule, and a new version of that granule."""
        held = sorted((name, when) for name, times in self.model.was_at.items() for when in times)
        name, when = held[pick % len(held)]
        return name, Version(when, next(self.numbers), rows)

    @initialize(name=names)
    def begin(self, name):
        self.arrive(name, 1)
        self.run()

    @rule(name=names, day=days)
    def arrive(self, name, day):
        number = next(self.numbers)
        hour, minute = divmod(number * 187 % 300, 60)  # each its own, and in no order
        self.put(name, Version(f"2024-01-0{day}T0{1 + hour}:{minute:02}:00", number, 8))

    def give(self, path, column, spots):
        """Write a file, with one row for each time and latitude, and run. It is of another product than the others."""
        value = next(self.numbers)
        lines = "".join(f"{when},{lat},0,{value}\n" for when, lat in spots)
        (self.root / "feed" / path).write_text(f"time,lat,lon,{column}\n{lines}")
        self.others[column] |= dict.fromkeys(spots, value)
        self.files.pop(path, None)
        self.model.last_at.pop(path, None)
        self.run()

    @rule(step=st.sampled_from([0, 1, 7]), length=st.sampled_from([30, 60]))
    def roll(self, step, length):
        """The last minutes of a track, in steps that may be a sixtieth of the file."""
        self.rolled += step
        minutes = range(self.rolled, self.rolled + length)
        start = datetime.datetime(2024, 1, 1, 5, 30)
        spots = [(f"{start + datetime.timedelta(minutes=n):%FT%T}", n % 150 - 75) for n in minutes]
        self.give("rolling.csv", "ice", spots)

    @rule(pick=picks, column=st.sampled_from(["ozone", "snow"]), lat=st.sampled_from([0, 40]))
    def reuse_a_name_and_time_for_another_product(self, pick, column, lat):
        self.run()
        name, version = self.correction(pick, 0)
        self.give(name, column, [(version.when, lat + n) for n in range(6)])

    @rule(pick=picks, name=names)
    def copy_of_any_version(self, pick, name):
        self.put(name, sorted(self.model.seen)[pick % len(self.model.seen)])

    @rule(pick=picks, rows=st.integers(6, 8))
    def correct(self, pick, rows):
        self.put(*self.correction(pick, rows))

    @rule(pick=picks, rows=st.integers(6, 8))
    def correct_with_a_copy_that_is_listed_first(self, pick, rows):
        self.run()
        name, version = self.correction(pick, rows)
        self.put(name, version)
        self.put(f"0-{version.value}.csv", version)
        self.run()

    @precondition(lambda self: self.files)
    @rule(pick=picks)
    def gzip_or_touch(self, pick):
        name = sorted(self.files)[pick % len(self.files)]
        (self.root / "feed" / name).unlink()
        self.put(name.removesuffix(".gz") + ".gz", self.files.pop(name))

    @precondition(lambda self: len(self.files) > 1)
    @rule(pick=picks)
    def remove_an_input(self, pick):
        name = sorted(self.files)[pick % len(self.files)]
        (self.root / "feed" / name).unlink()
        del self.files[name]

    @rule()
    def take_the_granules_away(self):
        if (self.output / "granules").exists():
            (self.output / "granules").rename(self.root / f"taken-{next(self.numbers)}")

    @rule(day=days)
    def lose_the_pieces_whose_inputs_are_there(self, day):
        self.run()
        for version in set(self.files.values()) & set(self.model.latest.values()):
            if version.when.startswith(f"2024-01-0{day}"):
                (self.output / f".tsvr/pieces/{hashlib.sha256(version.content).hexdigest()[:32]}.npz").unlink()
        self.arrive(f"new-{next(self.numbers)}.csv", day)
        self.run()

    @rule(moves=st.integers(0, 4), mishap=st.sampled_from(["crash", "crash and take", "take", "vanish"]))
    def run_with_a_mishap(self, moves, mishap):
        count = itertools.count()

        def move(finished, target):
            if next(count) == moves:
                if "take" in mishap:
                    self.take_the_granules_away()
                if "crash" in mishap:
                    raise KeyboardInterrupt
                if mishap == "vanish":
                    finished.unlink()
            return move_into_place(finished, target)

        with mock.patch("stream.ledger.ledger.move_into_place", move), contextlib.suppress(KeyboardInterrupt):
            stream.replay(self.root / "feed", self.output, SETTINGS)
        self.run()

    @rule()
    def run(self):
        done = stream.replay(self.root / "feed", self.output, SETTINGS)
        for name in sorted(self.files):
            self.model.take(name, self.files[name])
        latest = {version.value: version.rows for version in self.model.latest.values()}
        assert (done.failed, done.window_failures, done.events["lost"]) == ({}, 0, 0)
        windows = csv_rows(*self.output.glob("windows/*"))
        assert sst_counts(windows) == latest
        for column, values in self.others.items():
            found = [((row["time"][:19], float(row["lat"])), float(row[column])) for row in windows if column in row]
            assert sorted(found) == sorted(values.items())
        assert sst_counts(csv_rows(*self.output.glob("granules/*"))).items() <= latest.items()
        files = [*self.output.glob("granules/*"), *self.root.glob("taken-*/*")]
        delivered = sst_counts(csv_rows(file)[0] for file in files)
        assert delivered.keys() >= latest.keys()
        assert delivered <= self.model.turns
        assert self.others or stream.status(self.output)["granules"]["thinned"] == len(latest)


TestLedger = LedgerMachine.TestCase
# An example takes about a second, so shrinking would take minutes. The first failure is reported as it was drawn.
TestLedger.settings = settings(
    max_examples=15,
    stateful_step_count=20,
    phases=[Phase.generate],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
