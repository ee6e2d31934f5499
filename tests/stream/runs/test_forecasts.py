import itertools
import time
import types
from unittest import mock

import pytest

import stream
from stream.forecast.catalogue import entries_of
from stream.runs.forecast_wait import ForecastWait
from stream.simulator.forecast import write_forecast
from tests.stream.runs.conftest import configured, deliver, watching
from tests.support.rig import contents, published, wait_until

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
        with mock.patch.object(ForecastWait, "hold", autospec=True, side_effect=ForecastWait.hold) as hold:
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
