"""What status, the metrics and the windows say of departures, against sums over the rows themselves."""

import numpy as np
import pytest
import xarray as xr
from prometheus_client import CollectorRegistry

import stream
from stream.pipeline import Chunk
from stream.runs import figures
from stream.runs.driver import Driver
from stream.runs.metrics import _TallyCollector
from stream.runs.tally import Tally
from tests.stream.runs.conftest import configured
from thinning.result.departures import Departures
from tsvr.commands import status

pytestmark = pytest.mark.usefixtures("in_process")
WIND = "eastward_wind"


def swath(path, minute, bias=0.0, background=None):
    """Four minutes of winds whose departures grow with time, so that no part has the figures of the whole."""
    rows = stream.simulate(start=f"2020-01-01 00:{minute:02}", duration="4min", grid_step=50)
    drift = np.linspace(0, 0.3, rows.sizes["obs"])
    for name in (WIND, "northward_wind"):
        rows[f"{name}_background"] = rows[name].copy(
            data=background(drift) if background else rows[name] - bias - drift
        )
    stream.write(rows, path)
    return stream.read(path)


def figures_of(*datasets):
    departures = np.concatenate([(rows[WIND] - rows[f"{WIND}_background"]).values for rows in datasets])
    expected = {"count": len(departures), "mean": departures.mean(), "rms": np.sqrt(np.mean(departures**2))}
    return pytest.approx(expected, rel=1e-4)


def stated(rows, stage):
    return {figure: rows[WIND].attrs[f"{stage}_departure_{figure}"] for figure in ("count", "mean", "rms")}


def metric(tally, name, **labels):
    registry = CollectorRegistry()
    registry.register(_TallyCollector(tally))
    return registry.get_sample_value(name, labels)


def test_status_pools_the_latest_versions_for_good_and_the_metrics_give_the_last(feed, output, capsys):
    swath(feed / "a.nc", 0, bias=-0.4)
    stream.replay(feed, output)
    inputs = [swath(feed / "a.nc", 0, bias=0.1), swath(feed / "b.nc", 4, bias=0.3)]
    tally = stream.replay(feed, output)
    kept = [stream.open_thinned(output / "granules" / name) for name in ("a.nc", "b.nc")]
    with Driver.open(output, configured(feed_retain=1e-6), Tally(), live=True) as driver:
        driver.tidy(lambda source: False, list)
    assert not list(output.glob("granules/*"))
    told = stream.status(output)["products"]["synthetic"]["departures"][WIND]
    assert (told["input"], told["kept"]) == (figures_of(*inputs), figures_of(*kept))
    status.command(output)
    assert f"{WIND}: input mean +0.35" in capsys.readouterr().out
    for stage, rows in (("input", inputs[1]), ("kept", kept[1])):
        labels = {"product": "synthetic", "variable": WIND, "stage": stage}
        gauges = {figure: metric(tally, f"tsvr_departure_{figure}", **labels) for figure in ("mean", "rms")}
        assert gauges | {"count": rows.sizes["obs"]} == figures_of(rows) == stated(kept[1], stage)


def test_a_window_has_the_figures_of_its_own_times_and_counts_an_overlap_once(feed, output):
    inputs = xr.concat([swath(feed / f"{minute}.nc", minute, bias=minute / 20) for minute in (0, 4)], "obs")
    stream.write(stream.read(feed / "0.nc").isel(obs=slice(100, 400)), feed / "part.nc")
    stream.replay(feed, output, configured(windows_length="5min", windows_step="3min", windows_offset="-1s"))
    windows = list(map(stream.open_thinned, output.glob("windows/*")))
    assert len(windows) == 4
    for window in windows:
        begin, end = (np.datetime64(window.attrs[f"window_{edge}"][:-1]) for edge in ("begin", "end"))
        during = inputs.isel(obs=((inputs["time"] > begin) & (inputs["time"] <= end)).values)
        assert (stated(window, "input"), stated(window, "kept")) == (figures_of(during), figures_of(window))


def test_a_background_that_is_ignored_is_logged_and_counted(feed, output, caplog):
    swath(feed / "a.nc", 0, background=lambda drift: 20 * np.sin(3000 * drift))
    tally = stream.replay(feed, output)
    (record,) = (record for record in caplog.records if record.message == "background ignored")
    assert record.reason == stream.open_thinned(output / "granules/a.nc").attrs["background_ignored"]
    assert metric(tally, "tsvr_granules_total", outcome="background_ignored") == 1
    assert stream.status(output)["granules"]["background_ignored"] == 1


def test_the_channels_of_a_sounder_are_pooled_under_one_name():
    def figures_of(departure):
        figures = Departures(2, departure, departure)
        return figures.attributes("input") | figures.attributes("kept")

    columns = {"count": ("obs", [1, 1])}
    for channel in range(100):
        name = f"radiance_ch{channel}"
        columns |= {
            name: ("obs", [channel] * 2, figures_of(channel)),
            f"{name}_background": ("obs", [0, 0]),
            f"{name}_misfit": ("obs", [2, 2]),
        }
    rows = xr.Dataset(columns, attrs={"thinning_settings": "{}"})
    chunks = [Chunk(None, rows, None)]
    assert figures.misfits(chunks, [rows]) == {"radiance": 2}
    told = [(sums.variable, sums.stage, sums.size, sums.mean) for sums in figures.departures([rows])]
    assert told == [("radiance", stage, 200, 49.5) for stage in ("input", "kept")]
