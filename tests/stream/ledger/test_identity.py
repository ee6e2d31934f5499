import gzip
import os

import numpy as np
import pytest
import xarray as xr

import stream
from stream.feeds.sources import look_at
from stream.ledger.extents import TO_COMPARE, extent_of
from stream.ledger.identity import Extent
from stream.runs.driver import Driver
from stream.runs.tally import Tally
from tests.stream.ledger.conftest import EVERY_ROW
from tests.stream.runs.conftest import configured
from tests.support.rig import published
from tests.support.runs import csv_rows, table, values_in
from thinning.settings import Settings

ONE, TWO = "2024-01-01T01:00:00", "2024-01-01T02:00:00"


def swath(seconds=range(180), lat=range(20), names=("sst",), platform="", **columns):
    """Scans 20 km apart in space, each of all the given times."""
    second, row, column = (each.ravel() for each in np.meshgrid(seconds, lat, range(20)))
    places = {"lat": row * 0.18, "lon": column * 0.18, "time": np.datetime64(ONE, "ns") + second.astype("m8[s]")}
    places |= {name: np.full(len(row), value) for name, value in columns.items()}
    coordinates = {name: ("obs", values) for name, values in places.items()}
    return xr.Dataset(dict.fromkeys(names, ("obs", row * 0.0)), coordinates, {"platform": platform})


@pytest.mark.parametrize(
    ("old", "new", "is_covered"),
    [
        pytest.param({}, {}, True, id="the same"),
        pytest.param({}, {"seconds": range(-5, 400), "lat": range(-9, 99)}, True, id="grown"),
        pytest.param({"seconds": [0]}, {"lat": np.arange(19) + 0.1}, True, id="moved a little, and a line short"),
        pytest.param({}, {"names": ("sst", "ice")}, True, id="a variable more"),
        pytest.param({"seconds": []}, {}, True, id="rows after none"),
        pytest.param({}, {"seconds": []}, False, id="none after rows"),
        pytest.param({}, {"seconds": range(1, 181)}, False, id="rolled on by a second"),
        pytest.param({}, {"seconds": range(90)}, False, id="half the times"),
        pytest.param({}, {"seconds": [*range(10), *range(170, 180)]}, False, id="a hole in time"),
        pytest.param({}, {"seconds": [-(10**8), 10**8]}, False, id="wild times around it"),
        pytest.param({}, {"lat": range(14)}, False, id="most of the area"),
        pytest.param({}, {"lat": range(20, 40)}, False, id="the next area"),
        pytest.param({}, {"names": ("ice",)}, False, id="another variable"),
        pytest.param({"names": ("sst", "ice")}, {}, False, id="a variable less"),
        pytest.param({"names": list(map(str, range(200)))}, {"names": list(map(str, range(199)))}, False, id="channel"),
        pytest.param({"pressure": 2e4}, {"pressure": 8e4}, False, id="another layer"),
        pytest.param({"platform": "Metop-B"}, {"platform": "Metop-C"}, False, id="another platform"),
    ],
)
def test_which_new_content_covers_the_old(old, new, is_covered):
    stored = Extent.from_json(extent_of([swath(**old)], Settings()).to_json())
    assert extent_of([swath(**new)], Settings(), TO_COMPARE).covers(stored) == is_covered


def test_the_extent_of_a_whole_orbit_is_short_and_covered_by_that_orbit():
    orbit = stream.simulate(duration="100min", grid_step=50)
    stored = extent_of([orbit], Settings())
    assert len(stored.to_json()) < 3000
    assert stored.covers(stored)
    assert extent_of([orbit], Settings(), TO_COMPARE).covers(stored)


@pytest.mark.parametrize("other", [{"lat": 30}, {"column": "ice"}])
def test_a_file_of_another_place_or_variable_erases_nothing(replay, feed, output, other):
    for text in (table(ONE, 10), table(ONE, 20, **other)):
        (feed / "latest.csv").write_text(text)
        replay()
    assert len(published(output)) == 2
    assert sum(row.get("sst", "").startswith(("9", "10")) for row in csv_rows(*output.glob("windows/*"))) == 12


def test_a_file_without_times_erases_nothing(replay, feed, output):
    for value in (10, 20):
        (feed / "latest.csv").write_text(table("", value).replace("time,", "").replace("\n,", "\n"))
        replay(windows_length=None)
    assert values_in(output / "granules") == {10: 12, 20: 12}


def test_a_correction_of_a_part_wins_there_and_leaves_the_rest(replay, feed, output):
    for text in (table(ONE, 10) + table(ONE, 10, lat=30).partition("\n")[2], table(ONE, 11)):
        (feed / "a.csv").write_text(text)
        replay()
    assert values_in(output / "windows") == {10: 12, 11: 12}


def test_a_correction_withdraws_the_rows_that_it_flags(replay, feed, output):
    for first, second in ((10, 10), (11, 99)):
        (feed / "a.csv").write_text(table(ONE, first) + table(TWO, second, lat=30).partition("\n")[2])
        replay(input_bounds="0,50")
    assert values_in(output / "windows") == values_in(output / "granules") == {11: 12}


def test_a_grown_file_that_goes_back_to_its_old_content_keeps_what_it_had_gained(replay, feed, output):
    short = table(ONE, 10)
    for text in (short, short + table(TWO, 20).partition("\n")[2], short):
        (feed / "a.csv").write_text(text)
        replay()
    assert values_in(output / "windows") == {10: 12, 20: 12}


@pytest.mark.parametrize("updated", ["a", "b"])
@pytest.mark.parametrize("lat", [0, 30])
def test_an_update_of_a_download_leaves_the_rows_that_another_id_holds(replay, output, updated, lat):
    """The path of a download stands for its WIS2 id."""

    def download(name, text):
        (path := output / f".tsvr/wis2/{name}/{name}.csv").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        driver.offer([look_at(str(path))])
        while driver.backlog:
            driver.advance(0.01)
        return str(path)

    with Driver.open(output, configured(**EVERY_ROW), Tally(), live=False) as driver:
        paths = {name: download(name, table(ONE, 10)) for name in "ab"}
        download(updated, table(ONE, 20, lat))
        assert values_in(output / "granules") == {10: 12, 20: 12}
        driver.withdraw(paths.pop(updated))
        assert values_in(output / "granules") == {10: 12}
        driver.withdraw(*paths.values())
        assert not published(output)


def test_a_reused_name_is_a_new_granule_and_each_of_its_times_can_be_corrected(replay, feed, output):
    for when, value in ((ONE, 10), (TWO, 20), (ONE, 11)):
        (feed / "latest.csv").write_text(table(when, value))
        replay()
    assert published(output) == ["latest-20240101T020000Z.csv", "latest.csv"]
    assert values_in(output / "windows") == values_in(output / "granules") == {11: 12, 20: 12}


def test_a_rolling_file_loses_no_rows_and_its_later_version_wins_the_overlap(replay, feed, output):
    for hour, value in ((1, 10), (2, 20)):
        lines = [table(f"2024-01-01T0{hour + n}:00:00", value).partition("\n")[2] for n in range(3)]
        (feed / "last-hours.csv").write_text("time,lat,lon,sst\n" + "".join(lines))
        replay()
    assert values_in(output / "windows") == {10: 12, 20: 36}


def test_a_stale_copy_never_undoes_a_correction_with_fewer_rows(replay, feed, output):
    for name in ("a.csv", "resent.csv"):
        (feed / name).write_text(table(ONE, 99))
    replay()
    (feed / "a.csv").write_text(table(ONE, 20, rows=11))
    replay()
    os.utime(feed / "resent.csv")
    (feed / "late.csv.gz").write_bytes(gzip.compress(table(ONE, 99).encode()))
    assert replay().events["duplicate"] == 2
    assert values_in(output / "granules") == {20: 11}
    (feed / "saved-again.csv").write_text(table(ONE, 99), newline="\r\n")  # other bytes, and more rows
    replay()
    assert values_in(output / "windows").get(20) == 11


@pytest.mark.parametrize(("when", "left"), [(ONE, {}), (TWO, {10: 12})])
def test_a_file_whose_rows_are_all_rejected_corrects_only_its_own_time(replay, feed, output, when, left):
    for text in (table(ONE, 10), table(when, 60)):
        (feed / "latest.csv").write_text(text)
        replay(input_bounds="0,50")
    assert values_in(output / "windows") == left


def test_an_input_that_is_gzipped_afterwards_is_the_same_granule(replay, feed, output):
    (feed / "a.csv").write_text(table(ONE, 10))
    replay()
    (feed / "a.csv").unlink()
    for value, event in ((10, "duplicate"), (11, "reissued")):
        (feed / "a.csv.gz").write_bytes(gzip.compress(table(ONE, value).encode()))
        assert replay().events[event] == 1
    assert published(output) == ["a.csv"]
    assert values_in(output / "windows") == {11: 12}


def test_a_reissue_in_a_moved_archive_still_replaces(replay, feed, output):
    (feed / "old").mkdir()
    (feed / "old/x.csv").write_text(table(ONE, 10))
    replay()
    (feed / "old").rename(feed / "new")
    assert replay().events["duplicate"] == 1
    (feed / "new/x.csv").write_text(table(ONE, 11))
    assert replay().events["reissued"] == 1
    assert values_in(output / "granules") == {11: 12}


def test_duplicates_are_skipped_and_namesakes_both_survive(replay, feed, output):
    for name, value in {"a/x.csv": 10, "b/x.csv": 20, "c/x.csv": 10, "c/y.csv": 10}.items():
        (feed / name).parent.mkdir(exist_ok=True)
        (feed / name).write_text(table(ONE, value, lat=value))
    assert replay().events["duplicate"] == 2
    assert published(output)[1] == "x.csv"
    assert values_in(output / "granules") == {10: 12, 20: 12}


def test_a_reissue_replaces_all_chunks_even_with_the_old_time_of_change(replay, feed, output):
    (path := feed / "x.csv").write_text(table(ONE, 10) + table(TWO, 10).partition("\n")[2])
    status = path.stat()
    replay(feed_chunk="1min", input_bounds="0,50")
    path.write_text(table(ONE, 11) + table(TWO, 99).partition("\n")[2])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert replay(feed_chunk="1min", input_bounds="0,50").events["reissued"] == 1
    assert published(output) == ["x_20240101T010000Z.csv"]


def test_a_withdrawn_input_leaves_the_windows_and_can_come_again(replay, feed, output):
    (feed / "a.csv").write_text(table(ONE, 10))
    (feed / "b.csv").write_text(table(TWO, 20))
    replay()
    with Driver.open(output, configured(**EVERY_ROW), tally := Tally(), live=False) as driver:
        for name in ("a.csv", "a.csv", "unknown.csv"):
            driver.withdraw(str(feed / name))
    replay(feed / "b.csv")
    assert tally.events["withdrawn"] == 1
    assert values_in(output / "windows") == values_in(output / "granules") == {20: 12}
    replay()
    assert values_in(output / "windows") == {10: 12, 20: 12}


@pytest.mark.parametrize("corrections", [1, 3])
def test_the_latest_correction_wins_however_often_another_name_was_corrected(replay, feed, output, corrections):
    for value, name in enumerate(["b.csv", "a.csv", *["a.csv"] * corrections, "b.csv", "a.csv", "b.csv"], 10):
        (feed / name).write_text(table(ONE, value))
        replay()
        if value > 11:
            assert values_in(output / "windows") == {value: 12}


def test_a_name_that_turns_to_another_variable_wins_over_an_earlier_correction_of_it(replay, feed, output):
    (feed / "b.csv").write_text(table(ONE, 1))
    replay()
    for value, name in enumerate(["a.csv", "a.csv", "a.csv", "b.csv"], 10):
        (feed / name).write_text(table(ONE, value, column="snow"))
        replay()
    assert [round(float(row["snow"])) for row in csv_rows(*output.glob("windows/*snow*"))] == [13] * 12


def test_a_rolling_file_wins_the_overlap_though_its_copy_came_first(replay, feed, output):
    for hours, value in (((1, 2, 3), 10), ((3, 4), 20)):
        lines = [table(f"2024-01-01T0{hour}:00:00", value).partition("\n")[2] for hour in hours]
        for name in (f"archived-{value}.csv", "last-hours.csv"):
            (feed / name).write_text("time,lat,lon,sst\n" + "".join(lines))
            replay()
    assert values_in(output / "windows") == {10: 24, 20: 24}


def test_a_correction_wins_though_its_copy_came_first_and_not_again_when_it_is_gzipped(replay, feed, output):
    def give(name, text):
        (feed / name).write_text(text)
        replay()
        return values_in(output / "windows")

    for name, value in (("a.csv", 10), ("b.csv", 11), ("b.csv", 12), ("copy.csv", 13)):
        give(name, table(ONE, value))
    assert give("a.csv", table(ONE, 13)) == {13: 12}
    give("a.csv", table(ONE, 14, rows=4))
    latest = give("b.csv", table(ONE, 15))
    (feed / "a.csv.gz").write_bytes(gzip.compress((feed / "a.csv").read_bytes()))
    assert replay().events["duplicate"] == 1
    assert values_in(output / "windows") == latest == {15: 12}


def test_a_rolling_file_that_is_put_back_wins_the_overlap_again(replay, feed, output):
    for hour in (1, 2, 1):
        lines = [table(f"2024-01-01T0{hour + n}:00:00", 10 * hour).partition("\n")[2] for n in range(3)]
        (feed / "last-hours.csv").write_text("time,lat,lon,sst\n" + "".join(lines))
        replay()
    assert values_in(output / "windows") == {10: 36, 20: 12}
