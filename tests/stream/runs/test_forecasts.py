import contextlib
import itertools
import shutil
import time
import types
from unittest import mock

import numpy as np
import pytest

import stream
from stream.feeds.sources import look_at
from stream.forecast.catalogue import entries_of
from stream.ledger.tasks import GranuleTask
from stream.runs.forecast_wait import ForecastWait
from stream.runs.workers.local import perform
from stream.simulator.forecast import write_forecast
from tests.stream.ledger.conftest import EVERY_ROW
from tests.stream.runs.conftest import configured, deliver, watching
from tests.support.forecasts import gridded, saved
from tests.support.rig import contents, published, wait_until
from tests.support.runs import table, values_in

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def forecasts(tmp_path):
    (tmp_path / "forecasts").mkdir()
    return tmp_path / "forecasts"


def issue(folder, name, start="2019-12-31 23:00", seed=0):
    write_forecast(stream.simulate_forecast(start=start, duration="2h", grid_step=5, seed=seed), folder / name)


def source_of_background(path):
    return stream.open_thinned(path).attrs.get("background_source", "")


def test_a_granule_that_is_made_again_gets_the_forecast_it_had(granules, output, forecasts, tmp_path):
    keys = {"input_forecast": str(forecasts), "windows_length": "6h", "windows_offset": "3h"}
    issue(forecasts, "run-1.nc")
    stream.replay(granules[0], output, configured(input_forecast=str(forecasts)))
    first = contents(output)
    issue(forecasts, "run-2.nc", "2020-01-01", seed=1)
    stream.replay(granules[0], tmp_path / "afresh", configured(**keys))
    assert contents(tmp_path / "afresh", "granules") != first

    assert stream.replay(granules[0], output, configured(**keys)).events["thinned"] == 1
    assert contents(output, "granules") == first

    (forecasts / "run-1.nc").unlink()
    entries_of.cache_clear()  # as in a new process
    next(output.glob(f".tsvr/pieces/{'?' * 32}.npz")).unlink()
    assert not stream.replay(granules[:2], output, configured(**keys)).failed
    assert contents(tmp_path / "afresh", "granules").items() <= contents(output).items()


@pytest.mark.parametrize("place", ["model", "model/run-1.nc", "*/run-*.nc", "mod*"])
def test_a_forecast_that_lies_in_the_feed_is_not_taken_for_a_granule(granules, feed, output, place):
    deliver(granules[0], feed / "model-like.nc" if "*" not in place else feed / "a.nc")
    (feed / "model").mkdir()
    issue(feed / "model", "run-1.nc")
    done = stream.replay(feed, output, configured(input_forecast=str(feed / place)))
    assert (done.inputs, done.events["thinned"], done.failed) == (1, 1, {})
    assert "run-1.nc" in source_of_background(*output.glob("granules/*"))


def test_a_daemon_waits_for_a_late_forecast_across_a_restart(granules, feed, output, forecasts):
    deliver(granules[0], feed / "a.nc")
    for arrives in (False, True):
        with watching(feed, output, input_forecast=str(forecasts)) as tally:
            wait_until(lambda: tally.waiting_for_forecast)
            assert (published(output), stream.status(output)["granules"]["waiting"]) == ([], 1)
            if arrives:
                issue(forecasts, "run-1.nc")
                wait_until(lambda: tally.events["thinned"])
    assert "run-1.nc" in source_of_background(output / "granules/a.nc")
    assert (tally.events["without_forecast"], tally.events["failed"]) == (0, 0)


def test_a_daemon_uses_a_forecast_only_once_its_file_has_stood_still(granules, output, forecasts, monkeypatch):
    clock = types.SimpleNamespace(time=time.time, monotonic=lambda: 0)
    monkeypatch.setattr("stream.feeds.arrivals.time", clock)
    with watching([str(granules[0])], output, input_forecast=str(forecasts), feed_settle=1000) as tally:
        wait_until(lambda: tally.backlog)
        clock.monotonic = lambda: 1000
        wait_until(lambda: tally.waiting_for_forecast)
        with mock.patch.object(
            ForecastWait, "note_attempt", autospec=True, side_effect=ForecastWait.note_attempt
        ) as hold:
            issue(output.parent, "run-1.nc")
            (output.parent / "run-1.nc").rename(forecasts / "run-1.nc")
            wait_until(lambda: hold.called or tally.events["thinned"])
        assert not tally.events["thinned"]
        clock.monotonic = itertools.count(2000, 1000).__next__
        wait_until(lambda: tally.events["thinned"])
    assert "run-1.nc" in source_of_background(output / "granules" / granules[0].name)


def test_after_the_wait_a_granule_is_thinned_without_the_forecast_and_that_is_told(granules, output, forecasts, caplog):
    settings = configured(input_forecast=str(forecasts), feed_forecast_wait=0.3, feed_settle=0)
    tally = stream.watch([str(granules[0])], output, settings)
    assert (tally.events["thinned"], tally.events["without_forecast"]) == (1, 1)
    assert "without forecast" in caplog.messages
    assert stream.status(output)["products"]["synthetic"]["without_forecast"] == 1
    assert "forecast" not in source_of_background(output / "granules" / granules[0].name)


def put(path, hour, value):
    """A table of sea temperatures, renamed into place."""
    (hidden := path.with_name(".arriving")).write_text(table(f"2024-01-01T0{hour}:00:00", value))
    hidden.rename(path)


@pytest.mark.parametrize("ending", ["the forecast comes", "the wait is over", "a replay"])
def test_every_version_of_a_reused_name_outlasts_the_wait_and_keeps_its_order(feed, output, forecasts, ending):
    keys = EVERY_ROW | {"input_forecast": str(forecasts), "windows_length": None}
    with watching(feed, output, **keys) as tally:
        for count, (hour, value) in enumerate([(1, 10), (2, 20), (1, 11), (3, 30)], 1):
            put(feed / "latest.csv", hour, value)
            wait_until(lambda: tally.waiting_for_forecast == count)  # noqa: B023
    assert stream.status(output)["granules"]["waiting"] == 4
    if ending == "a replay":
        put(feed / "latest.csv", 3, 31)
        assert not stream.replay(feed, output, configured(**keys)).failed
    else:
        if ending == "the forecast comes":
            saved(gridded(10, [0, 6]), forecasts / "run.nc")
        with watching(feed, output, **keys, feed_forecast_wait=0 if ending == "the wait is over" else 1000) as tally:
            wait_until(lambda: tally.events["thinned"] == 3)
        assert tally.events["without_forecast"] == (4 if ending == "the wait is over" else 0)
    assert values_in(output / "granules") == {11: 12, 20: 12, 30 + (ending == "a replay"): 12}
    assert (stream.status(output)["granules"]["waiting"], list(output.glob(".tsvr/held/*"))) == (0, [])


def test_an_announced_file_may_be_deleted_while_it_waits(feed, output, forecasts):
    def announcements():
        put(feed / "a.csv", 1, 10)
        yield str(feed / "a.csv")
        wait_until(lambda: list(output.glob(".tsvr/held/*/a.csv")) and stream.status(output)["granules"]["waiting"])
        (feed / "a.csv").unlink()
        saved(gridded(10, [0, 6]), feed / "run.nc").rename(forecasts / "run.nc")

    settings = configured(input_forecast=str(forecasts), feed_settle=0, feed_poll=0.02)
    assert sum(stream.watch(announcements(), output, settings).events.values()) == len(published(output)) == 1


@pytest.mark.parametrize("is_repaired", [True, False])
def test_a_damaged_forecast_fails_no_granule(feed, output, forecasts, tmp_path, caplog, is_repaired):
    noisy = gridded(2, [0, 6])[["field2"]].map(lambda field: field + np.random.default_rng(0).random(field.shape), True)
    good = saved(noisy, tmp_path / "good.nc", encoding={"field2": {"zlib": True}})
    content = bytearray(good.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 2000] = bytes(2000)
    (forecasts / "run.nc").write_bytes(content)
    put(feed / "a.csv", 1, 10)
    with watching(feed, output, input_forecast=str(forecasts), feed_forecast_wait=1000 * is_repaired) as tally:
        if is_repaired:
            wait_until(lambda: tally.waiting_for_forecast)
            good.replace(forecasts / "run.nc")
        wait_until(lambda: tally.events["thinned"])
    assert (tally.events["failed"], tally.events["without_forecast"]) == (0, not is_repaired)
    assert is_repaired or any("run.nc" in getattr(record, "reason", "") for record in caplog.records)


@pytest.mark.parametrize("culprit", ["forecast", "granule"])
def test_a_crash_is_the_granules_fault_only_if_it_happens_without_the_forecast_too(feed, output, forecasts, culprit):
    def call(_, task, timeout):
        if culprit == "granule" or not task.forecast_fault:
            raise ChildProcessError("crashed")
        return task.forecast_fault

    children = types.SimpleNamespace(borrow=lambda: contextlib.nullcontext(types.SimpleNamespace(call=call)))
    task = GranuleTask(look_at(str(feed)), configured(input_forecast=str(forecasts)), output, frozenset(), 1, live=True)
    with pytest.raises(ChildProcessError) if culprit == "granule" else contextlib.nullcontext():
        assert "with the forecast: crashed" in perform(task, children)


def test_a_replay_tells_which_granules_had_another_forecast_and_can_redo_them(feed, output, forecasts, tmp_path):
    def replay(place, folder=output, **options):
        return stream.replay(feed, folder, configured(**EVERY_ROW, input_forecast=str(place)), **options)

    for hour in (1, 7):
        put(feed / f"{hour}.csv", hour, 10)
    saved(gridded(10, [0, 6, 12]), forecasts / "run-00.nc")
    replay(forecasts)
    before = contents(output)
    moved = shutil.move(forecasts, tmp_path / "moved")
    saved(gridded(10, [24, 30]), moved / "next-day.nc")
    saved(gridded(10, [-6, 0, 6]), moved / "older.nc")
    assert (replay(moved).other_forecast, replay(moved, redo=True).done_before) == ([], 2)

    saved(gridded(10, [9, 12]), moved / "run-09.nc")
    assert replay(moved).other_forecast == [str(feed / "7.csv")]
    other = saved(gridded(10, [0, 6, 12]).map(lambda field: field + 1, True), tmp_path / "other" / "run-00.nc")
    assert (len(replay(other).other_forecast), contents(output)) == (2, before)

    assert replay(other, redo=True).events["thinned"] == 2
    replay(other, tmp_path / "afresh")
    assert contents(output) == contents(tmp_path / "afresh")
    assert not replay(other).other_forecast
