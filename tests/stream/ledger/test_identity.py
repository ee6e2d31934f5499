import gzip
import os

import pytest

import stream
from stream.ledger.identity import Extent
from stream.runs.driver import Driver
from stream.runs.tally import Tally
from tests.stream.ledger.conftest import EVERY_ROW
from tests.stream.runs.conftest import configured, deliver
from tests.support.rig import published
from tests.support.runs import table, values_in

ONE, TWO = "2024-01-01T01:00:00", "2024-01-01T02:00:00"


def over(first, last, platform=""):
    return Extent([(first, last)], [first + (last - first) * n // 14 for n in range(15)], platform)


TIMELESS = Extent([], [])
EMPTY = Extent([], [], is_empty=True)


@pytest.mark.parametrize(
    ("old", "new", "is_version"),
    [
        pytest.param(over(0, 6000), over(0, 6000), True, id="the same times"),
        pytest.param(over(0, 6000), over(3000, 3060), True, id="far fewer rows"),
        pytest.param(over(0, 60), over(0, 6000), True, id="grown"),
        pytest.param(over(0, 180), over(18, 198), True, id="its clock set right"),
        pytest.param(over(0, 180), over(180, 360), False, id="the next, from the same second"),
        pytest.param(over(0, 86_400), over(3600, 90_000), False, id="the last day, an hour on"),
        pytest.param(over(0, 180, "Metop-B"), over(0, 180, "Metop-C"), False, id="another platform"),
        pytest.param(over(0, 180)._replace(stretches=[(0, 180), (10**9, 10**9)]), over(500, 680), False, id="wild"),
        pytest.param(TIMELESS, TIMELESS, True, id="no times"),
        pytest.param(EMPTY, over(0, 180), True, id="rows after none"),
        pytest.param(over(0, 180), EMPTY, False, id="none after rows"),
    ],
)
def test_which_new_content_corrects_the_old(old, new, is_version):
    assert new.is_version_of(Extent.from_json(old.to_json())) == is_version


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


def test_a_reissue_replaces_all_chunks_even_with_the_old_time_of_change(granules, feed, output, in_process):
    settings = configured(feed_chunk="1min")
    status = deliver(granules[0], feed / "x.nc").stat()
    stream.replay(feed, output, settings)
    stream.write(stream.read(granules[0]).isel(obs=slice(20)), feed / "x.nc")
    os.utime(feed / "x.nc", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert stream.replay(feed, output, settings).events["reissued"] == 1
    assert published(output) == ["x_20200101T000000Z.nc"]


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
