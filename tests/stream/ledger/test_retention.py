import contextlib
import os
import sqlite3
import time

import pandas as pd
import pytest

import stream
from stream.runs.driver import Driver
from stream.runs.tally import Tally
from tests.stream.ledger.conftest import EVERY_ROW
from tests.stream.runs.conftest import configured, watching
from tests.support.rig import published, wait_until
from tests.support.runs import table, values_in

HOUR, DAY = 3600, 86_400


@pytest.fixture
def clock(monkeypatch):
    """The time of day as the ledger sees it, to be moved on."""

    class Clock:
        ahead = 0.0

        def ago(self, seconds):
            return f"{pd.Timestamp(time.time() - seconds, unit='s'):%Y-%m-%dT%H:%M:%S}"

    clock = Clock()
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + clock.ahead)
    return clock


def tidy(output, **keys):
    with Driver.open(output, configured(**EVERY_ROW | keys, feed_retain="1d"), Tally(), live=True) as driver:
        driver.tidy(is_listed=lambda source: False, listing=list)


def rows_in_ledger(output):
    with contextlib.closing(sqlite3.connect(output / ".tsvr/ledger.sqlite")) as ledger:
        tables = ledger.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {name: ledger.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for (name,) in tables}


@pytest.mark.parametrize("name", ["latest.csv", "{day}.csv"])
def test_the_ledger_stops_growing_and_keeps_its_totals(replay, feed, output, clock, name):
    sizes = []
    for day in range(12):
        for old in feed.iterdir():
            old.unlink()
        (feed / name.format(day=day)).write_text(table(clock.ago(0), day))
        replay()
        clock.ahead += DAY + 1
        tidy(output)
        sizes.append(sum((rows_in_ledger(output) | {"expired": 0}).values()))  # which has a limit of its own
    assert max(sizes[8:]) <= max(sizes[:8])
    assert len(list(output.glob(".tsvr/pieces/*"))) <= 3
    facts = stream.status(output)
    assert (facts["granules"]["thinned"], facts["observations"]["read"]) == (12, 144)
    assert (facts["products"]["generic"]["granules"], facts["windows"]["missing_late_data"]) == (12, 0)


def test_an_expired_input_that_is_still_in_the_feed_costs_one_row_and_is_not_thinned_again(replay, feed, output, clock):
    (feed / "a.csv").write_text(table(clock.ago(0)))
    replay()
    for _ in range(4):
        clock.ahead += 2 * DAY
        tidy(output)
    left = rows_in_ledger(output)
    assert [left[name] for name in ("expired", "sources", "granules", "versions", "aliases", "windows")] == [
        1,
        *[0] * 5,
    ]
    assert replay().done_before == 1
    os.utime(feed / "a.csv")
    (feed / "copy.csv").write_bytes((feed / "a.csv").read_bytes())
    assert replay().events["duplicate"] == 2
    assert not published(output) + published(output, "windows")


def test_windows_that_are_added_after_granules_have_expired_are_said_to_lack_them(replay, feed, output, clock, caplog):
    (feed / "a.csv").write_text(table(clock.ago(0)))
    replay(windows_length=None)
    clock.ahead += 2 * DAY
    tidy(output, windows_length=None)
    replay()
    assert caplog.messages == ["not in the windows"]


def test_the_latest_expired_contents_are_known_when_they_come_back(replay, feed, output, clock, monkeypatch):
    monkeypatch.setattr("stream.ledger.books.expired.MOST_REMEMBERED", 2)
    texts = []
    for value in range(3):
        texts.append(table(clock.ago(0), value))
        (feed / "latest.csv").write_text(texts[-1])
        replay()
        (feed / "latest.csv").unlink()
        for _ in range(3):
            clock.ahead += 3 * DAY
            tidy(output)
    assert not rows_in_ledger(output)["sources"]
    for name, text in zip(("forgotten.csv", "renamed.csv", "latest.csv"), texts, strict=True):
        (feed / name).write_text(text)
    assert replay().events["duplicate"] == 2
    assert published(output) == ["forgotten.csv"]


def test_a_replay_after_an_outage_completes_the_windows_under_retention(replay, feed, output, clock):
    when = clock.ago(0)
    (feed / "a.csv").write_text(table(when, 10))
    replay()
    (feed / "b.csv").write_text(table(when, 20, lat=30))
    clock.ahead += 3 * DAY
    with watching(feed, output, **EVERY_ROW, feed_retain="1d", feed_settle=0.3) as tally:
        wait_until(lambda: tally.events["late"])
    tidy(output)
    assert stream.status(output)["windows"]["missing_late_data"] >= 1
    assert not replay().missing_late_data
    assert values_in(output / "windows") == {10: 12, 20: 12}


def test_data_for_a_window_that_retention_has_taken_are_reported_for_good(replay, feed, output, clock):
    when = clock.ago(0)
    (feed / "a.csv").write_text(table(when, 10))
    replay()
    clock.ahead += 3 * DAY
    tidy(output)
    (feed / "b.csv").write_text(table(when, 20, lat=30))
    done = replay()
    assert (done.events["late"], done.missing_late_data, published(output, "windows")) == (1, 1, [])
    clock.ahead += 3 * DAY
    tidy(output)
    assert stream.status(output)["windows"]["missing_late_data"] == 1
    (feed / "older.csv").write_text(table("2001-01-01T01:00:00", 30))
    replay()
    assert values_in(output / "windows") == {30: 12}


def test_a_name_that_is_not_utf8_comes_back_from_the_ledger(replay, feed, output, clock):
    good, bad = (feed / os.fsdecode(name) for name in (b"caf\xe9.csv", b"na\xefve.csv"))
    good.write_text(table(clock.ago(0), 10))
    bad.write_text("no table")
    tally = stream.watch([good, bad], output, configured(**EVERY_ROW, feed_settle=0, feed_attempts=1))
    assert (tally.events["thinned"], tally.events["failed"]) == (1, 1)
    next(output.glob(f".tsvr/pieces/{'?' * 32}.npz")).unlink()
    (feed / "b.csv").write_text(table(clock.ago(0), 20, lat=30))
    assert replay(feed / "b.csv").events["remade"] == 1
    for _ in range(3):
        clock.ahead += 2 * DAY
        tidy(output)
    assert stream.status(output)["granules"]["failed"] == 1  # it is still there


def test_a_wild_time_keeps_no_granule_and_does_not_spoil_its_window(replay, feed, output, clock):
    ahead = clock.ago(-100 * DAY)
    (feed / "a.csv").write_text(table(clock.ago(0), 10) + f"{ahead},5,5,10\n")
    replay()
    assert len(published(output, "windows")) == 2
    clock.ahead += 3 * DAY
    tidy(output)
    assert not published(output) + published(output, "windows")
    assert not rows_in_ledger(output)["windows"]
    clock.ahead += 97 * DAY
    (feed / "b.csv").write_text(table(ahead, 20))
    assert not replay().missing_late_data
    assert values_in(output / "windows") == {20: 12}
