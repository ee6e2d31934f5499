import random
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import stream
import thinning
from kernelcore.errors import UsageError
from stream.settings.durations import to_seconds
from stream.windows.assembly import assemble
from stream.windows.calendar import Calendar
from stream.windows.pieces import Piece
from tests.stream.runs.conftest import configured
from tests.support.rig import contents, published
from thinning.points.geometry import to_xyz

pytestmark = pytest.mark.usefixtures("in_process")
SLIDING = {"windows_length": "12min", "windows_step": "6min"}


def swath(path, start="2020-01-01", duration="3min", change=lambda rows: rows):
    stream.write(change(stream.simulate(start=start, duration=duration, grid_step=50)), path)
    return path


def windows(output):
    return [stream.open_thinned(output / "windows" / name) for name in published(output, "windows")]


@given(
    st.integers(1, 50), st.integers(1, 20), st.integers(0, 19), st.lists(st.integers(-100, 100), min_size=1, max_size=4)
)
def test_a_time_belongs_to_the_windows_that_are_open_below_and_closed_above(length, step, offset, times):
    ends = [end for end in range(-200, 200) if (end - offset) % step == 0]
    expected = [end for end in ends if any(end - length < time <= end for time in times)]
    assert Calendar(length, step, offset).ends_holding(times) == expected


@pytest.mark.parametrize("text", ["90", "90s", "1.5 MIN", "1m30s", " 1 minute 30 seconds ", "00:01:30", 90])
def test_lengths_of_time_as_people_type_them(text):
    assert to_seconds(text) == 90


@pytest.mark.parametrize(
    "keys",
    [
        {"windows_length": "6 fortnights"},
        {"windows_length": "1h30"},
        {"windows_length": "-6h"},
        {"windows_step": "3h"},
        {"windows_length": "7h"},
        {"windows_length": "6h", "windows_step": "3"},
        {"windows_length": "6h", "windows_cutoff": "1h"},
    ],
)
def test_senseless_windows_are_refused(keys):
    with pytest.raises(UsageError, match="windows"):
        configured(**keys)


def test_windows_hold_the_granules_rows_with_the_spacing_and_no_model(granules, output):
    stream.replay(granules, output, configured(**SLIDING, windows_offset="1min", thinning_min_spacing=120))
    assert published(output, "windows")[0] == "synthetic_synthetic_20191231T234900Z_20200101T000100Z.nc"
    thinned = [stream.open_thinned(path) for path in output.glob("granules/*")]
    time, lat, count = (np.concatenate([kept[name] for kept in thinned]) for name in ("time", "lat", "count"))
    dropped = 0
    for window in windows(output):
        begin, end = (np.datetime64(window.attrs[name][:-1]) for name in ("window_begin", "window_end"))
        inside = (begin < time) & (time <= end)
        assert set(window.sizes) == {"obs"}
        assert np.isin(window["lat"], lat[inside]).all()
        assert window["count"].sum() == count[inside].sum()
        assert (pdist(to_xyz(window["lat"], window["lon"])) >= 120).all()
        dropped += inside.sum() - window.sizes["obs"]
    assert dropped


def test_windows_are_the_same_for_any_order_and_any_number_of_runs(granules, tmp_path):
    sources = [*granules[:5], swath(tmp_path / "across.nc", "2020-01-01 00:04:30"), granules[7]]
    settings = configured(**SLIDING, windows_wait=0)
    stream.replay(sources, tmp_path / "sorted", settings)
    for seed in range(2):
        random.Random(seed).shuffle(sources)
        for some in (sources[:3], sources[3:]):
            stream.replay(some, tmp_path / f"{seed}", settings)
        assert contents(tmp_path / f"{seed}") == contents(tmp_path / "sorted")


@pytest.mark.parametrize("keys", [{}, {"feed_chunk": "3min"}, {"thinning_method": "superob"}])
def test_a_real_orbit_with_its_subset_gives_the_windows_of_the_orbit_alone(real_file, tmp_path, keys):
    orbit, subset = real_file("ascat-25km/*45145*"), real_file("ascat-edge-cases/SS_*45145*")
    settings = configured(windows_length="6h", windows_step="3h", **keys)
    stream.replay(orbit, tmp_path / "alone", settings)
    assert stream.replay([subset, orbit], tmp_path / "both", settings).events["thinned"] == 2
    assert len(published(tmp_path / "alone", "windows")) == 3
    assert contents(tmp_path / "both", "windows") == contents(tmp_path / "alone", "windows")


def test_an_overlap_is_taken_once_and_other_regions_of_the_same_time_are_not_lost(feed, tmp_path):
    def counted(name):
        stream.replay(feed, tmp_path / name, configured(windows_length="1h", windows_offset="30min"))
        shutil.rmtree(feed)
        (window,) = windows(tmp_path / name)
        return int(window["count"].sum())

    whole = stream.simulate(start="2020-01-01", duration="12min", grid_step=50)
    swath(feed / "early.nc", duration="9min")
    swath(feed / "late.nc", "2020-01-01 00:04", "8min")
    assert counted("overlapping") == pytest.approx(whole.sizes["obs"], rel=0.05)
    across = np.unique(whole["time"], return_counts=True)[1][0]
    left = np.arange(whole.sizes["obs"]) % across < across // 2
    stream.write(whole.isel(obs=left), feed / "left.nc")
    stream.write(whole.isel(obs=~left), feed / "right.nc")
    assert counted("side by side") == whole.sizes["obs"]


def counted_together(*granules):
    """How many observations a window of these granules stands for."""
    settings = thinning.Settings()
    pieces = [Piece.of(rows, thinning.thin(rows, settings)) for rows in granules]
    return int(assemble(pieces, 0, 2**32, settings)["count"].sum())


@pytest.fixture
def rows():
    return stream.simulate(start="2020-01-01", duration="6min", grid_step=50)


def test_two_unnamed_satellites_over_one_place_lose_nothing_and_a_repeat_still_counts_once(rows):
    del rows.attrs["platform"]
    size = rows.sizes["obs"]
    assert counted_together(rows, rows.assign_coords(lat=rows["lat"] + 0.1)) == 2 * size
    assert counted_together(rows, rows.isel(obs=slice(40, 90))) == size


def test_two_instruments_of_one_platform_lose_nothing_and_a_relocated_repeat_counts_once(rows):
    moved = rows.assign_coords(lat=rows["lat"] + 0.01)
    assert counted_together(rows, moved.assign_attrs(grid_step_km=60.0)) == 2 * rows.sizes["obs"]
    assert counted_together(rows, moved) == pytest.approx(rows.sizes["obs"], rel=0.03)


def test_regions_that_touch_lose_nothing_at_their_edge(rows):
    north = (rows["lat"] > rows["lat"].median()).values
    rows["time"].values[:] = rows["time"].values[0]
    assert counted_together(rows.isel(obs=north), rows.isel(obs=~north)) == rows.sizes["obs"]


def test_one_position_at_two_heights_does_not_make_neighbours_overlap(rows):
    rows["time"].values[:] = rows["time"].values[0]
    rows = rows.assign_coords(pressure=("obs", np.full(rows.sizes["obs"], 85_000.0)))
    north = (rows["lat"] > rows["lat"].median()).values
    aloft = rows.isel(obs=np.flatnonzero(north)[:1]).assign_coords(pressure=("obs", [20_000.0]))
    south = xr.concat([rows.isel(obs=~north), aloft], "obs")
    assert counted_together(rows.isel(obs=north), south) == rows.sizes["obs"] + 1


def test_a_place_is_covered_only_when_the_granule_was_there(rows):
    long = stream.simulate(start="2020-01-01", duration="60min", grid_step=100)
    later = rows.assign_coords(time=rows["time"] + np.timedelta64(45, "m"))
    overlapping = xr.concat([long.isel(obs=slice(300)), later], "obs")
    assert counted_together(long, overlapping) == pytest.approx(long.sizes["obs"] + later.sizes["obs"], rel=0.02)


def test_tables_share_a_window_only_if_their_units_and_layers_agree(feed, output):
    def table(name, lon, units="K", **more):
        place = {
            "lat": np.linspace(0, 9, 40),
            "lon": np.full(40, lon),
            "time": np.full(40, np.datetime64("2020-01-01")),
        }
        columns = {key: ("obs", values) for key, values in (place | more).items()}
        stream.write(xr.Dataset({"sst": ("obs", np.arange(40.0), {"units": units})}, columns), feed / name)

    table("a.nc", 10.0)
    table("b.nc", 20.0)
    table("celsius.nc", 30.0, "degC")
    table("aloft.nc", 40.0, pressure=np.full(40, 50_000.0))
    stream.replay(feed, output, configured(windows_length="1h"))
    found = [(window["sst"].units, "pressure" in window.coords, window["count"].sum()) for window in windows(output)]
    assert sorted(found) == [("K", False, 80), ("K", True, 40), ("degC", False, 40)]


@pytest.mark.parametrize("role", ["carry", "categories"])
def test_ids_keep_their_spelling_in_a_window_of_numbered_and_coded_tables(feed, output, role):
    tables = [["41001", "41002"], ["41003", ""], ["00123", "PBXK"]]
    for number, ids in enumerate(tables):
        rows = [f"2024-01-01T00:{number}5,{10 * number},{20 * n},280,{each}" for n, each in enumerate(ids)]
        (feed / f"{number}.csv").write_text("\n".join(["time,lat,lon,sst,id", *rows, ""]))
    settings = configured(windows_length="1h", thinning_keep=1.0, input_variables=["sst"], **{f"input_{role}": ["id"]})
    stream.replay(feed, output, settings)
    (window,) = windows(output)
    assert sorted(window["id"].values) == ["", "00123", "41001", "41002", "41003", "PBXK"]


def test_an_overlap_is_taken_once_where_one_table_has_codes_and_the_other_only_numbers(feed, output):
    rows = [f"2024-01-01T00:10:{n:02},{n / 10},{n % 7},{n},{'01001' if n % 2 else '72201'}" for n in range(60)]
    for name, some in {"all": rows, "subset": rows[::2]}.items():
        (feed / f"{name}.csv").write_text("\n".join(["time,lat,lon,sst,id", *some, ""]))
    keys = {"input_variables": ["sst"], "input_categories": ["id"], "thinning_method": "superob"}
    stream.replay(feed, output, configured(windows_length="1h", **keys))
    assert [window["count"].sum() for window in windows(output)] == [60]


def test_a_granule_of_scattered_times_fails_and_makes_no_windows(feed, output):
    def scatter(rows):
        return rows.assign_coords(time=rows["time"] + np.arange(rows.sizes["obs"]) * np.timedelta64(30, "D"))

    swath(feed / "garbled.nc", change=scatter)
    done = stream.replay(feed, output, configured(windows_length="6h", windows_step="3min"))
    assert "windows, and the limit is" in done.failed.popitem()[1]
    assert not done.windows


def test_two_passes_over_one_spot_and_two_platforms_stay_apart(feed, output):
    swath(feed / "first.nc")
    swath(feed / "second.nc", change=lambda rows: rows.assign_coords(time=rows["time"] + np.timedelta64(100, "m")))
    swath(feed / "other.nc", change=lambda rows: rows.assign_attrs(platform="../Other"))
    stream.replay(feed, output, configured(windows_length="6h", windows_offset="3h"))
    other, both = windows(output)
    assert both.sizes["obs"] == 2 * other.sizes["obs"]


def test_a_shorter_reissue_takes_its_own_times_in_the_windows_and_no_others(feed, output):
    settings = configured(windows_length="6min", windows_offset="-1s")
    swath(feed / "x.nc", "2020-01-01 00:03", "6min")
    stream.replay(feed, output, settings)
    before, _ = windows(output)
    swath(feed / "x.nc", "2020-01-01 00:06", "3min")
    stream.replay(feed, output, settings)
    old, new = windows(output)
    assert old.identical(before)
    assert new["count"].sum() == stream.read(feed / "x.nc").sizes["obs"]


def test_a_gap_gets_empty_ioda_windows_with_every_variable(granules, output):
    settings = configured(windows_length="6min", windows_offset="-1s", output_format="ioda")
    stream.replay([granules[0], granules[4]], output, settings)
    full, empty, _ = (xr.load_datatree(path, decode_times=False) for path in sorted(output.glob("windows/*")))
    assert (full.sizes["Location"] > 0, empty.sizes["Location"]) == (True, 0)
    assert {group.path: set(group.variables) for group in empty.subtree} == {
        group.path: set(group.variables) for group in full.subtree
    }


@pytest.mark.parametrize("wild", ["1970-01-01", "2199-01-01"])
def test_one_wild_time_costs_only_its_own_windows(granules, tmp_path, output, wild):
    def spoil(rows):
        rows["time"].values[7] = np.datetime64(wild)
        return rows

    sources = [swath(tmp_path / "wild.nc", change=spoil), *granules[1:]]
    done = stream.replay(sources, output, configured(**SLIDING))
    assert not done.failed
    assert done.windows == len(published(output, "windows")) <= 6 + 2


def test_windows_can_be_added_later_and_survive_the_removal_of_granules(granules, tmp_path, output):
    stream.replay(granules[:2], output)
    stream.replay(granules[:2], output, configured(**SLIDING))
    assert len(published(output)) == 2
    shutil.rmtree(output / "granules")
    stream.replay(granules[:4], output, configured(**SLIDING))
    stream.replay(granules[:4], tmp_path / "at once", configured(**SLIDING))
    assert contents(output, "windows") == contents(tmp_path / "at once", "windows")
    with pytest.raises(UsageError, match=r"windows\.step was 360"):
        stream.replay(granules[:4], output, configured(windows_length="12min"))


def test_granules_without_rows_or_times(feed, output):
    swath(feed / "empty.nc", duration="0s")
    swath(feed / "timeless.nc", change=lambda rows: rows.drop_vars("time"))
    done = stream.replay(feed, output, configured(**SLIDING, feed_chunk="1min"))
    assert published(output) == ["empty.nc"]
    assert list(done.failed.values()) == ["has no times, which chunks and windows need; name them with --time"]


def test_granules_with_and_without_a_background_share_a_window(rows):
    early = (rows["time"] < rows["time"].values[rows.sizes["obs"] // 2]).values
    bare = rows.isel(obs=early).drop_vars(["eastward_wind_background", "northward_wind_background"])
    settings = thinning.Settings()
    kept = [thinning.thin(granule, settings) for granule in (bare, rows.isel(obs=~early))]
    pieces = [Piece.of(bare, kept[0]), Piece.of(rows.isel(obs=~early), kept[1])]
    window = assemble(pieces, 0, 2**32, settings)
    is_early = window["time"].values <= bare["time"].values.max()
    assert (np.isnan(window["eastward_wind_background"].values) == is_early).all()
    assert window["eastward_wind_background"].units == rows["eastward_wind_background"].units
    assert np.isfinite(window["eastward_wind"]).all()
    assert set(window.attrs["background_used"].split("; ")) == {"none", kept[1].attrs["background_used"]}
    assert window["count"].sum() == rows.sizes["obs"]


def test_two_depths_under_one_spot_are_no_overlap_and_a_repeated_depth_is(rows):
    shallow, deep = (rows.assign_coords(depth=("obs", np.full(rows.sizes["obs"], metres))) for metres in (5.0, 500.0))
    assert counted_together(shallow, deep, deep.isel(obs=slice(50))) == 2 * rows.sizes["obs"]


@pytest.mark.parametrize("output_format", ["cf", "ioda"])
def test_a_channel_that_is_dead_in_one_granule_is_missing_in_its_rows_alone(rows, tmp_path, output_format):
    names = ["brightness_temperature_ch1", "brightness_temperature_ch2"]
    about = {"units": "K", "standard_name": "toa_brightness_temperature"}
    channels = {name: ("obs", 250 + n + rows["eastward_wind"].values, about) for n, name in enumerate(names)}
    channels |= {f"{name}_error": ("obs", np.ones(rows.sizes["obs"])) for name in names}
    sounder = xr.Dataset(channels, rows.coords, {"channel_variables": " ".join(names)})
    early = (rows["time"] < rows["time"].values[rows.sizes["obs"] // 2]).values
    sounder[names[0]].values[early] = np.nan
    granules = sounder.isel(obs=early), sounder.isel(obs=~early)
    window = assemble([Piece.of(each, thinning.thin(each)) for each in granules], 0, 2**32, thinning.Settings())
    is_early = window["time"].values <= granules[0]["time"].values.max()
    stream.write(window, tmp_path / "window.nc", format=output_format)
    stored = xr.load_datatree(tmp_path / "window.nc")
    values = (
        stored["ObsValue/brightnessTemperature"].values.T if output_format == "ioda" else [stored[n] for n in names]
    )
    assert (np.isnan(values[0]) == is_early).all()
    assert np.isfinite(values[1]).all()
    assert window["count"].sum() == rows.sizes["obs"]


def test_pieces_of_format_1_and_of_today_find_their_overlap(tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / "ledger/folders-format-1.zip") as sample:
        sample.extractall(tmp_path)
    rows = stream.read(tmp_path / "feed/latest.csv").isel(obs=slice(60))
    old = map(Piece.load, tmp_path.glob(f"windows/.tsvr/pieces/{'?' * 32}.npz"))
    window = assemble([*old, Piece.of(rows, thinning.thin(rows))], 0, 2**32, thinning.Settings())
    assert (window["count"].sum(), window.attrs["granule_count"]) == (200, 2)
