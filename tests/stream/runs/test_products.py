"""One folder for several products."""

import math
import time
import urllib.request

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from scipy.spatial.distance import pdist

import stream
from kernelcore.errors import UsageError
from tests.stream.runs.conftest import configured, deliver, watching
from tests.support.rig import contents, free_port, published, wait_until
from tests.support.runs import csv_rows, table
from thinning.points.geometry import to_xyz

pytestmark = pytest.mark.usefixtures("in_process")
WINDOWS = {"windows.length": "6h", "windows.offset": "3h"}


@pytest.fixture
def mixed(granules, feed):
    """Simulated winds, and a table of temperatures."""
    deliver(granules[0], feed / "wind.nc")
    (feed / "sst.csv").write_text(table("2020-01-01T01:00:00", rows=40, column="sst (degC)"))
    return feed


def replay(inputs, output, keys):
    return stream.replay(inputs, output, stream.Settings.load(None, WINDOWS | keys))


def test_granules_and_windows_follow_their_products_own_tables(mixed, output, tsvr):
    replay(mixed, output, {"products.generic.output.format": "csv", "products.generic.thinning.keep": 0.5})
    assert published(output) == ["sst.csv", "wind.nc"]
    temperatures, winds = sorted(output.glob("windows/*"))
    assert (len(csv_rows(temperatures)), winds.suffix) == (20, ".nc")
    products = stream.status(output)["products"]
    assert {name: facts["granules"] for name, facts in products.items()} == {"generic": 1, "synthetic": 1}
    assert "product       generic: 1 thinned; latest" in tsvr("status", output).stdout


def test_a_products_table_can_be_added_and_only_that_product_is_thinned_again(mixed, output, tmp_path):
    keys = {"products.generic.output.format": "csv", "products.ascat.thinning.keep": 0.3}
    replay(mixed, output, {})
    done = replay(mixed, output, keys)
    assert (done.done_before, done.events["thinned"]) == (1, 1)
    replay(mixed, tmp_path / "afresh", keys)
    assert contents(output) == contents(tmp_path / "afresh")
    assert stream.status(output)["products"]["ascat"]["last_published"] is None
    assert replay(mixed, output, keys | {"products.ascat.thinning.keep": 0.4}).done_before == 2
    with pytest.raises(UsageError, match=r"thinning.keep was unset and is 0.4"):
        replay(mixed, output, keys | {"products.generic.thinning.keep": 0.4})


def test_one_general_error_serves_one_unit_and_can_be_moved_to_its_product(mixed, output):
    replay(mixed / "wind.nc", output, {"input.error": 1.5})
    with pytest.raises(UsageError, match=r"products\.synthetic\.input"):
        replay(mixed, output, {"input.error": 1.5})
    assert published(output) == ["wind.nc"]
    done = replay(mixed, output, {"products.synthetic.input.error": 1.5})
    assert (done.done_before, done.events["thinned"]) == (1, 1)


def test_a_profile_without_units_keeps_kelvin_and_celsius_in_windows_of_their_own(feed, output, tmp_path):
    (tmp_path / "sea.toml").write_text('[variables.sst]\nsource = "sst"\n')
    for number, (units, value) in enumerate([("K", 293), ("degC", 20), ("kelvin", 294)]):
        (feed / f"{number}.csv").write_text(table("2020-01-01T01:00:00", value, 20 * number, column=f"sst ({units})"))
    replay(feed, output, {"input.product": tmp_path / "sea.toml", "thinning.keep": 1.0})
    windows = {
        name.rsplit("_", 2)[0]: stream.open_thinned(output / "windows" / name) for name in published(output, "windows")
    }
    assert {name: set(window["sst"].values.round()) for name, window in windows.items()} == {
        "sea": {293, 294},
        "sea_sst_degc": {20},
    }


def test_platforms_that_are_together_share_a_window_and_a_spacing(granules, feed, output):
    rows = stream.read(granules[0])
    stream.write(rows.assign_attrs(platform="Metop-B"), feed / "b.nc")
    better = rows.assign({name: rows[name] / 2 for name in rows.data_vars if name.endswith("_error")})
    stream.write(better.assign_coords(lat=rows["lat"] + 0.2).assign_attrs(platform="Metop-C"), feed / "c.nc")
    later = rows.assign_coords(time=rows["time"] + np.timedelta64(12, "h"))
    stream.write(later.assign_attrs(platform="Metop-C"), feed / "later.nc")
    replay(feed, output, {"windows.together": [["synthetic"]], "thinning.min_spacing": 100, "thinning.keep": 0.05})
    both, empty, alone = (stream.open_thinned(path) for path in sorted(output.glob("windows/*")))
    assert set(zip(both["platform"].values, both["source_file"].values, strict=True)) == {
        ("Metop-B", "b.nc"),
        ("Metop-C", "c.nc"),
    }
    assert pdist(to_xyz(both["lat"], both["lon"])).min() >= 100
    assert both["count"].sum() == 2 * rows.sizes["obs"]
    own = stream.open_thinned(output / "granules/c.nc")
    assert (both["platform"] == "Metop-C").sum() == own.sizes["obs"]  # the smaller error wins every contest
    assert set(empty.variables) == set(alone.variables) == set(both.variables)


def test_products_that_are_together_must_agree_on_their_settings(mixed, output):
    keys = {"windows.together": [["ascat", "windrad"]], "products.ascat.thinning.keep": 0.3}
    with pytest.raises(UsageError, match="must say the same"):
        replay(mixed, output, keys)
    with pytest.raises(UsageError, match="named twice"):
        configured(windows_together=[["ascat"], ["ASCAT", "windrad"]])


def test_the_time_since_the_last_granule_outlasts_a_restart(mixed, output):
    began = time.time()
    stream.replay(mixed, output)
    port = free_port()
    with watching(mixed, output, feed_metrics_port=port) as tally:
        wait_until(lambda: tally.products)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}/metrics"
        ) as reply:
            families = text_string_to_metric_families(reply.read().decode())
    metrics = {(sample.name, *sample.labels.values()): sample.value for one in families for sample in one.samples}
    for key in [("tsvr_idle_seconds",), *(("tsvr_product_idle_seconds", name) for name in ("generic", "synthetic"))]:
        assert 0 < metrics[key] < time.time() - began
    assert began < tally.last_granule < tally.started
    assert math.isfinite(metrics["tsvr_product_lag_seconds", "synthetic"])
