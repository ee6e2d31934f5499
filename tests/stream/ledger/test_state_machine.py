"""Under any order of arrivals, copies, corrections, reused names, moved output and restarts, the ledger publishes
the rows that a simple model says."""

import collections
import contextlib
import gzip
import hashlib
import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import stream
from stream.formats.publish import move_into_place
from tests.stream.ledger.conftest import EVERY_ROW
from tests.stream.runs.conftest import configured
from tests.support.runs import csv_rows, table, values_in, working_in_process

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

    @rule(pick=picks, name=names)
    def copy_of_any_version(self, pick, name):
        self.put(name, sorted(self.model.seen)[pick % len(self.model.seen)])

    @rule(pick=picks, rows=st.integers(5, 11))
    def correct(self, pick, rows):
        self.put(*self.correction(pick, rows))

    @rule(pick=picks, rows=st.integers(5, 11))
    def correct_with_a_copy_that_is_listed_first(self, pick, rows):
        self.run()
        name, version = self.correction(pick, rows)
        self.put(name, version)
        self.put(f"0-{version.value}.csv", version)
        self.run()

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
        assert values_in(self.output / "windows") == latest
        assert values_in(self.output / "granules").items() <= latest.items()
        files = [*self.output.glob("granules/*"), *self.root.glob("taken-*/*")]
        delivered = collections.Counter(round(float(csv_rows(file)[0]["sst"])) for file in files)
        assert delivered.keys() >= latest.keys()
        assert delivered <= self.model.turns
        assert stream.status(self.output)["granules"]["thinned"] == len(latest)


TestLedger = LedgerMachine.TestCase
TestLedger.settings = settings(max_examples=20, stateful_step_count=20, suppress_health_check=list(HealthCheck))
