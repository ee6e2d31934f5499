"""Expired inputs are known by their hashes. None is thinned again, and nothing new is taken for one."""

import contextlib
import hashlib
import itertools
import os
import shutil
import sqlite3
import tempfile
import time
from pathlib import Path
from unittest import mock

import fsspec
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

import stream
from stream.feeds.arrivals import Arrivals
from stream.feeds.sources import Source
from stream.ledger import retention
from stream.ledger.books.expired import expired_at, remember_input
from stream.runs.driver import Driver
from stream.runs.inputs import open_lister
from stream.runs.live.polled import PolledFeed
from stream.runs.tally import Tally
from tests.stream.runs.conftest import configured, watching
from tests.support.rig import published, wait_until
from tests.support.runs import table
from tests.support.stubs import stub_workers

DAY = 86_400
SETTINGS = configured(feed_retain="1d")


class Site(contextlib.ExitStack):
    """A feed, and a daemon that is taken through its steps by hand."""

    def __init__(self, root, most_remembered):
        super().__init__()
        self.root, self.feed, self.output = root, root / "feed", root / "output"
        self.feed.mkdir(exist_ok=True)
        self.place = str(self.feed)
        self.ahead = 0.0
        self.numbers = itertools.count(1)
        self.workers = self.enter_context(stub_workers())
        self.enter_context(mock.patch("time.time", lambda real=time.time: real() + self.ahead))
        self.enter_context(mock.patch("stream.ledger.books.expired.MOST_REMEMBERED", most_remembered))
        self.run = self.enter_context(contextlib.ExitStack())
        self.driver = None

    def add(self, count, folder="."):
        """Files that each hold a number of their own."""
        (self.feed / folder).mkdir(exist_ok=True)
        paths = [self.feed / folder / f"{number:05}.nc" for number in itertools.islice(self.numbers, count)]
        for path in paths:
            path.write_text(path.stem)
        return paths

    def stop(self):
        self.run.close()
        self.driver = None

    def poll(self):
        """Start the daemon if it is stopped, and thin what it finds. Gives the paths that were opened."""
        if not self.driver:
            self.driver = self.run.enter_context(Driver.open(self.output, SETTINGS, Tally(), live=True))
            self.polled = PolledFeed(self.place, open_lister(self.output, SETTINGS), self.driver)
            self.arrivals = Arrivals(0, self.driver.inputs.next_attempt)
        self.workers.opened.clear()
        self.driver.offer(self.arrivals.ready(self.polled.poll()))
        while self.driver.backlog:
            self.driver.advance(0.01)
        return sorted(self.workers.opened)

    def restart(self):
        self.stop()
        return self.poll()

    def tidy(self, days=1.1):
        self.poll()
        self.ahead += days * DAY
        self.driver.tidy(self.arrivals.is_listed, self.polled.lasting_files)

    def rows(self, name):
        return self.driver.ledger.value(f"SELECT count(*) FROM {name}")

    @property
    def thinned(self):
        return stream.status(self.output)["observations"]["read"]


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path, most_remembered=1000) as site:
        yield site


def names(paths):
    return sorted(map(str, paths))


def test_beyond_the_limit_only_the_files_that_are_still_in_the_feed_are_remembered(tmp_path):
    with Site(tmp_path, most_remembered=10) as site:
        old = site.add(40)
        site.tidy()
        assert (site.rows("sources"), site.rows("expired"), site.restart()) == (0, 40, [])
        for path in old[:25]:
            path.unlink()
        site.tidy()
        assert (site.rows("expired"), site.restart(), site.thinned) == (15, [], 40)


def test_what_changes_among_the_expired_while_the_daemon_is_stopped_is_told_exactly(site):
    old = site.add(150)
    late = site.add(20, ".arriving")  # a folder that is renamed in keeps every time of its files
    old += site.add(250)
    site.tidy()
    site.stop()
    for path in old[:100] + old[130::5]:
        path.unlink()
    (site.feed / ".arriving").rename(site.feed / "late")
    status = (rewritten := old[201]).stat()
    rewritten.write_text("99999")
    os.utime(rewritten, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert site.poll() == names([rewritten, *(site.feed / "late" / path.name for path in late)])
    assert site.thinned == 421


@pytest.mark.parametrize("is_folder_left", [True, False])
def test_a_feed_may_be_unmounted_for_longer_than_the_retention(tmp_path, is_folder_left):
    with Site(tmp_path, most_remembered=10) as site:
        site.add(30)
        site.tidy()
        site.feed.rename(site.root / "away")
        if is_folder_left:
            site.feed.mkdir()
        for _ in range(3):
            site.stop()
            site.tidy()
        (site.root / "away").rename(site.feed)
        assert site.poll() == []


@pytest.mark.parametrize("change", ["chmod", "copy back", "copy elsewhere"])
def test_a_feed_whose_every_stamp_changes_publishes_nothing_again(site, change):
    old = site.add(200)
    site.tidy()
    site.stop()
    site.workers.fitted.clear()
    if change == "chmod":
        for path in old:
            path.chmod(0o600)
    else:
        site.feed.rename(site.root / "before")
        site.place = str(site.feed if change == "copy back" else site.root / "elsewhere")
        shutil.copytree(site.root / "before", site.place, copy_function=shutil.copy)
    assert len(site.poll()) == site.thinned == 200
    assert not site.workers.fitted or change == "copy elsewhere"
    for _ in range(3):
        site.tidy()
    assert (site.rows("sources"), site.restart()) == (0, [])


def test_a_replay_of_the_feed_or_of_any_part_of_it_opens_nothing(site):
    old = site.add(400)
    site.tidy()
    site.stop()
    site.workers.opened.clear()
    for inputs, count in ((site.feed, 400), (old[300], 1), (site.feed / "*7.nc", 40)):
        assert stream.replay(inputs, site.output).done_before == count
    assert not site.workers.opened


def test_only_what_has_changed_in_a_remote_feed_is_opened(site):
    store = fsspec.filesystem("memory")
    site.place = f"memory://{site.root.name}"
    site.callback(store.rm, site.place, recursive=True)
    store.pipe({f"{site.place}/{number:03}.nc": b"%d" % number for number in range(0, 600, 2)})
    site.tidy()
    assert not site.rows("sources")
    site.stop()
    store.rm(f"{site.place}/400.nc")
    changed = {f"{site.place}/{number}.nc": b"1%d" % number for number in (301, 302, 700)}
    store.pipe(changed)
    assert site.poll() == sorted(changed)


def test_a_daemon_remembers_real_granules_and_keeps_a_reused_name_apart(feed, output, in_process):
    def spent_rows():
        with contextlib.closing(sqlite3.connect(output / ".tsvr/ledger.sqlite")) as ledger:
            return ledger.execute("SELECT count(*) FROM sources").fetchone()[0]

    (feed / "latest.csv").write_text(table("2024-01-01T01:00:00"))
    with watching(feed, output, feed_retain=0.01) as tally:
        wait_until(lambda: tally.events["thinned"] and not spent_rows())
    assert stream.replay(feed, output).done_before == 1
    (feed / "latest.csv").touch()
    with mock.patch("stream.runs.receiving.load", side_effect=AssertionError):
        assert stream.watch([feed / "latest.csv"], output, configured(feed_settle=0, feed_retain=1)).events["duplicate"]
    assert not spent_rows()  # nor does a feed of paths keep any
    (feed / "latest.csv").write_text(table("2024-01-02T01:00:00"))
    stream.replay(feed, output)
    assert published(output) == ["latest-20240102T010000Z.nc"]
    assert stream.status(output)["granules"]["duplicate"] == 0


@pytest.mark.parametrize("has_copies", [False, True])
def test_a_granule_that_is_corrected_for_ever_keeps_a_bounded_history(site, monkeypatch, has_copies):
    def correct(number):
        """The same time of observation, in other bytes."""
        text = "7" + " " * number
        if has_copies:
            (site.feed / f"copy-{number}.nc").write_text(text)
            site.poll()
        (site.feed / "latest.nc").write_text(text)
        site.tidy(days=0.1)
        return site.driver.ledger.value("SELECT digest FROM granules") == hashlib.sha256(text.encode()).hexdigest()

    monkeypatch.setattr(retention, "MOST_VERSIONS", 3)
    assert all(map(correct, range(12)))
    assert (site.rows("granules"), site.rows("versions")) == (1, 3)
    assert max(site.rows("aliases"), site.rows("sources")) <= 5
    (site.feed / "stale.nc").write_text("7")
    site.poll()
    assert site.rows("granules") == 1
    assert correct(10)  # a recent correction can still be taken back
    assert correct(12)


def test_a_new_name_is_not_taken_for_a_reused_one(site):
    """Among 100,000 or so paths, two share the first four bytes of their hash."""
    by_start = {}
    for new in map("/feed/{}.nc".format, itertools.count()):
        if (old := by_start.setdefault(hashlib.sha256(new.encode()).digest()[:4], new)) != new:
            break
    site.poll()
    remember_input(ledger := site.driver.ledger, Source(old, ""), "ab" * 32)
    assert (expired_at(ledger, old), expired_at(ledger, new)) == ("ab" * 8, None)


def test_the_file_gives_back_the_room_of_many_rows(site):
    site.poll()
    ledger = site.driver.ledger
    empty = ledger.path.stat().st_size
    for statement in ("INSERT INTO facts VALUES ('filler', zeroblob(2000000))", "DELETE FROM facts"):
        ledger.rows(statement)
    ledger.shrink()
    assert ledger.path.stat().st_size == empty


picks = st.integers(0, 100)


class FeedMachine(RuleBasedStateMachine):
    """Whatever befalls the feed, the daemon and the clock, each content is thinned exactly once."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.site = Site(Path(self.folder.name).resolve(), most_remembered=1000)
        self.contents = set()
        self.site.add(12, "mount")
        self.site.add(5, ".late")
        self.site.add(12)
        self.expire(1.1)

    def teardown(self):
        with self.folder, self.site:
            self.poll()

    def files(self):
        return sorted(path for path in self.site.feed.rglob("*.nc") if path.parent.name != ".late")

    def some(self, pick, count):
        return self.files()[pick % (len(self.files()) + 1) :][:count]

    @rule(count=st.integers(1, 6), is_old=st.booleans())
    def arrive(self, count, is_old):
        for path in self.site.add(count):
            os.utime(path, (1, 1) if is_old else None)

    @precondition(lambda self: (self.site.feed / ".late").exists())
    @rule()
    def rename_a_folder_in(self):
        (self.site.feed / ".late").rename(self.site.feed / "late")

    @rule(pick=picks)
    def rewrite_with_the_same_size_and_time(self, pick):
        for path in self.some(pick, 1):
            before = path.stat()
            path.write_text(f"{next(self.site.numbers):05}")
            while path.stat().st_ctime_ns == before.st_ctime_ns or path.stat().st_mtime_ns != before.st_mtime_ns:
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    @rule(pick=picks, count=st.integers(1, 12), action=st.sampled_from([Path.unlink, Path.touch]))
    def delete_or_touch(self, pick, count, action):
        for path in self.some(pick, count):
            action(path)

    @rule()
    def mount_or_unmount(self):
        places = [self.site.feed / "mount", self.site.root / "away"]
        here, there = places if places[0].exists() else reversed(places)
        here.rename(there)

    @rule()
    def stop(self):
        self.site.stop()

    @rule(days=st.sampled_from([-30, 0, 1.1, 400]))
    def expire(self, days):
        self.poll()
        self.site.tidy(days)

    @rule()
    def be_killed_while_tidying(self):
        self.poll()
        killing = mock.patch.object(retention, "remember_input", side_effect=KeyboardInterrupt)
        with killing, contextlib.suppress(KeyboardInterrupt):
            self.site.tidy()
        self.site.stop()

    @rule()
    def poll(self):
        self.site.poll()
        self.contents |= {path.read_text() for path in self.files()}
        assert self.site.thinned == len(self.contents)

    @rule()
    def restart_in_peace(self):
        self.expire(0)
        assert self.site.restart() == []


TestFeed = FeedMachine.TestCase
TestFeed.settings = settings(max_examples=10, stateful_step_count=20, suppress_health_check=list(HealthCheck))
